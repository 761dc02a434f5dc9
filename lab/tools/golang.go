package tools

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/fluxstrap/fluxstrap/lab/process"
)

// Module is one of the lab's Go modules, as a folder relative to this package.
type Module string

// The lab's modules. The tools have their own because their dependencies clash with the lab's.
const (
	LabModule  Module = ".."
	FluxModule Module = "flux"
	// NewestModule has the controllers of Flux 2.10.
	NewestModule Module = "newest"
	etcdModule   Module = "etcd"
	helmModule   Module = "helm"
)

// newestToolchain is the Go that NewestModule needs. The go command fetches it.
const newestToolchain = "go1.27.3"

// dir finds the module through this file's path: go:embed cannot reach into another module.
func (m Module) dir() (string, error) {
	_, file, _, _ := runtime.Caller(0)
	if !filepath.IsAbs(file) || !exists(file) {
		return "", errors.New("the lab's source is not where it was built: run it from a checkout, without -trimpath")
	}
	return filepath.Join(filepath.Dir(file), string(m)), nil
}

func (m Module) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	dir, err := m.dir()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if m == NewestModule {
		cmd.Env = append(cmd.Env, "GOTOOLCHAIN="+newestToolchain)
	}
	cmd.Env = append(cmd.Env, env...)
	return process.Output(cmd)
}

// Source returns the folder in the module cache that holds a dependency, given as path@version.
// env is added to the environment of the go command.
func (m Module) Source(ctx context.Context, dependency string, env ...string) (string, error) {
	out, err := m.run(ctx, env, "mod", "download", "-json", dependency)
	if err != nil {
		return "", err
	}
	var downloaded struct{ Dir string }
	if err := json.Unmarshal(out, &downloaded); err != nil {
		return "", fmt.Errorf("locate %s: %w", dependency, err)
	}
	return downloaded.Dir, nil
}

// goTools builds the tools that a module's go.mod names, and returns their folder.
func (c Cache) goTools(ctx context.Context, m Module, doing string) (string, error) {
	dir, err := m.dir()
	if err != nil {
		return "", err
	}
	versions, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil {
		return "", fmt.Errorf("read tool versions: %w", err)
	}
	sum := sha256.Sum256(versions)
	return c.Entry(ctx, fmt.Sprintf("go-%s-%x", m, sum[:6]), doing, func(out string) error {
		_, err := m.run(ctx, nil, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", out+string(filepath.Separator), "tool")
		return err
	})
}

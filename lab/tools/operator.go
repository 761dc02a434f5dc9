package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fluxstrap/fluxstrap/lab/process"
)

// OperatorVersion is the version of the Flux Operator that the lab runs.
const OperatorVersion = "0.59.0"

const (
	operatorModule = "github.com/controlplaneio-fluxcd/flux-operator@v" + OperatorVersion
	// operatorToolchain is newer than the project's own. Go downloads it from the module proxy.
	operatorToolchain = "go1.27.3"
	// Some module proxies do not serve the commit of this module that the operator pins. The controllers pin this one.
	keychainModule  = "github.com/google/go-containerregistry/pkg/authn/kubernetes"
	keychainVersion = "v0.0.0-20250225234217-098045d5e61f"
)

// Operator is the Flux Operator, built from its source.
type Operator struct {
	Program string
	// Manifests is the folder from which the operator installs each release of Flux.
	Manifests string
	// CRDs is the folder with the operator's own CustomResourceDefinitions.
	CRDs string
}

// Operator returns the Flux Operator. Only a few stories need it, so Ensure does not build it.
func (s *Set) Operator(ctx context.Context) (Operator, error) {
	doing := "Building the Flux Operator (about 5 minutes on two cores)"
	dir, err := s.Cache.Entry(ctx, "flux-operator-"+OperatorVersion, doing, func(dir string) error {
		return buildOperator(ctx, dir)
	})
	if err != nil {
		return Operator{}, err
	}
	return Operator{
		Program:   filepath.Join(dir, "flux-operator"),
		Manifests: filepath.Join(dir, "config", "data"),
		CRDs:      filepath.Join(dir, "config", "crd", "bases"),
	}, nil
}

// buildOperator builds in a copy of the module, because the program embeds a web page that the module does not contain.
func buildOperator(ctx context.Context, dir string) error {
	source, err := LabModule.Source(ctx, operatorModule, "GOTOOLCHAIN="+operatorToolchain)
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
		return fmt.Errorf("copy the operator's source: %w", err)
	}
	page := filepath.Join(dir, "web", "dist", "index.html")
	if err := os.MkdirAll(filepath.Dir(page), 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(page, nil, 0o600); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"mod", "edit", "-replace", keychainModule + "=" + keychainModule + "@" + keychainVersion},
		{"build", "-mod=mod", "-buildvcs=false", "-ldflags=-s -w", "-o", "flux-operator", "./cmd/operator"},
	} {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOTOOLCHAIN="+operatorToolchain)
		if _, err := process.Output(cmd); err != nil {
			return err
		}
	}
	return nil
}

package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// SOPSLibrary returns a program that calls the SOPS library of kustomize-controller.
// The lab's own module does not import that library, which brings the clients of every cloud with it.
func (c Cache) SOPSLibrary(ctx context.Context) (string, error) {
	const source = "./testdata/sops/main.go"
	dir, err := FluxModule.dir()
	if err != nil {
		return "", err
	}
	versions, versionsErr := os.ReadFile(filepath.Join(dir, "go.mod"))
	code, codeErr := os.ReadFile(filepath.Join(dir, source))
	if err := errors.Join(versionsErr, codeErr); err != nil {
		return "", err
	}
	sum := sha256.Sum256(append(versions, code...))
	bin, err := c.Entry(ctx, fmt.Sprintf("go-sops-%x", sum[:6]), "Building the SOPS library", func(out string) error {
		program := filepath.Join(out, "sops")
		_, err := FluxModule.run(ctx, nil, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, source)
		return err
	})
	return filepath.Join(bin, "sops"), err
}

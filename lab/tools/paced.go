package tools

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// NamespaceFile is where a program from WithLocalNamespaceFile reads its namespace, relative to its working folder.
// It is exactly as long as the path that it replaces.
const NamespaceFile = "_var/run/secrets/kubernetes.io/serviceaccount/namespace"

// HelmController returns the path of helm-controller. Few tests need it, so Ensure does not build it.
func (s *Set) HelmController(ctx context.Context) (string, error) {
	dir, err := s.Cache.goTools(ctx, helmModule, "Building helm-controller (a few minutes on two cores)")
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "helm-controller"), nil
}

// NewestControllers returns the folder with four controllers of Flux 2.10, which it builds on first use.
func (s *Set) NewestControllers(ctx context.Context) (string, error) {
	return s.Cache.goTools(ctx, NewestModule, "Building the controllers of Flux 2.10 (about 9 minutes on two cores)")
}

// WithLocalNamespaceFile returns a copy of a controller in which one string differs: the path of its namespace file.
// Leader election needs that file, and no flag changes its path. Only root could create it at the real path,
// and some systems forbid the user namespace that a private mount would need.
func (s *Set) WithLocalNamespaceFile(ctx context.Context, program string) (string, error) {
	name := filepath.Base(program)
	key := filepath.Base(filepath.Dir(program)) + "-local-namespace-" + name
	dir, err := s.Cache.Entry(ctx, key, "Copying "+name+" for leader election", func(dir string) error {
		content, err := os.ReadFile(program)
		if err != nil {
			return err
		}
		if !bytes.Contains(content, []byte(podNamespaceFile)) {
			return fmt.Errorf("%s does not contain the path %s", name, podNamespaceFile)
		}
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return err
		}
		content = bytes.ReplaceAll(content, []byte(podNamespaceFile), []byte(NamespaceFile))
		return os.WriteFile(filepath.Join(dir, name), content, 0o700)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name), nil
}

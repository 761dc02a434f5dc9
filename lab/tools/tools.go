// Package tools fetches and builds the programs that the lab runs, once, into the user's cache folder.
package tools

import (
	"context"
	"io"
	"path/filepath"
)

// The versions of the programs that come from conda-forge.
// Those of etcd and the Flux controllers are in the go.mod files of the folders below this one.
const (
	KubernetesVersion = "1.34.3"
	GiteaVersion      = "1.25.5"
	FluxVersion       = "2.8.8"
	OldFluxVersion    = "2.8.3"
	SOPSVersion       = "3.13.1"
	CosignVersion     = "3.0.4"
)

// Set holds the path of each program.
type Set struct {
	Cache Cache

	Etcd, APIServer, ControllerManager, Scheduler, Kubectl string
	SourceController, KustomizeController                  string
	Gitea                                                  string
	// Flux is the flux CLI at FluxVersion, and OldFlux the one at OldFluxVersion.
	Flux, OldFlux string
}

// Ensure returns the programs, fetching and building those that are not in the cache.
func Ensure(ctx context.Context, progress io.Writer) (*Set, error) {
	cache, err := UserCache(progress)
	if err != nil {
		return nil, err
	}
	s := &Set{Cache: cache}
	if err := s.install(ctx); err != nil {
		return nil, err
	}
	if err := s.build(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Set) install(ctx context.Context) error {
	for _, p := range []struct {
		name, version, program string
		path                   *string
	}{
		{"kubernetes-server", KubernetesVersion, "kube-apiserver", &s.APIServer},
		{"kubernetes-server", KubernetesVersion, "kube-controller-manager", &s.ControllerManager},
		{"kubernetes-server", KubernetesVersion, "kube-scheduler", &s.Scheduler},
		{"kubernetes-client", KubernetesVersion, "kubectl", &s.Kubectl},
		{"gitea", GiteaVersion, "gitea", &s.Gitea},
		{"flux", FluxVersion, "flux", &s.Flux},
		{"flux", OldFluxVersion, "flux", &s.OldFlux},
	} {
		bin, err := s.Cache.Conda(ctx, p.name, p.version)
		if err != nil {
			return err
		}
		*p.path = filepath.Join(bin, p.program)
	}
	return nil
}

func (s *Set) build(ctx context.Context) error {
	etcd, err := s.Cache.goTools(ctx, etcdModule, "Building etcd (about a minute)")
	if err != nil {
		return err
	}
	flux, err := s.Cache.goTools(ctx, FluxModule,
		"Building source-controller and kustomize-controller (about 7 minutes on two cores)")
	if err != nil {
		return err
	}
	s.Etcd = filepath.Join(etcd, "server") // Go names a program after its package.
	s.SourceController = filepath.Join(flux, "source-controller")
	s.KustomizeController = filepath.Join(flux, "kustomize-controller")
	return nil
}

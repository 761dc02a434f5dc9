// Package state is what a run knows before it decides: plain data about the cluster, the Git host and the repository.
// It contains no client, so a test can construct any State.
package state

import (
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// Observed is a value, or the reason why it could not be read.
type Observed[T any] struct {
	Value T
	Err   error
}

// Of wraps the results of a read.
func Of[T any](value T, err error) Observed[T] { return Observed[T]{value, err} }

// State is everything that was read before planning.
type State struct {
	Target  Target
	Cluster Cluster
	Install Install
	Repo    Repository

	// CA is the content of --ca-file.
	CA []byte
	// SuppliedKey is the content of --private-key-file.
	SuppliedKey *KeyPair
	Author      gitrepo.Author
}

// Kustomizations returns those of all namespaces, or of Flux's if the user may see no others.
func (s *State) Kustomizations() []*kustomizev1.Kustomization {
	if s.Cluster.Objects.Err != nil {
		return slices.Clone(s.Install.Kustomizations)
	}
	return kube.AllAs[kustomizev1.Kustomization](s.Cluster.Objects.Value, kustomizev1.KustomizationKind)
}

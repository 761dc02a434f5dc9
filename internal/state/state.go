// Package state is what a run knows before it decides: plain data about the cluster, the Git host and the repository.
// It contains no client, so a test can construct any State.
package state

import "github.com/fluxstrap/fluxstrap/internal/gitrepo"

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

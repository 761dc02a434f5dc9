// Package facts reads the cluster, the forge and the repository, side by side.
// It judges nothing: what could not be read holds its error.
package facts

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/release"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Fact is a value, or the reason why it could not be read.
type Fact[T any] struct {
	Value T
	Err   error
}

func fact[T any](value T, err error) Fact[T] { return Fact[T]{value, err} }

// Edges are the connections that facts were read through, for the stages to write through.
type Edges struct {
	// Kube is nil if the cluster was not reached. Git is nil if no repository may be asked, and Forge also if its host has no API.
	Kube     *cluster.Client
	Forge    forge.Forge
	Git      *gitrepo.Remote
	HTTP     *http.Client
	Release  release.Source
	Author   gitrepo.Author
	Progress finding.Progress
}

// Facts is all that is known before anything is decided.
type Facts struct {
	Edges
	Config *config.Config
	// CA is the content of --ca-file.
	CA      []byte
	Target  Target
	Cluster Cluster
	Install Install
	Repo    Repository

	assumed map[scan.Ref]map[string]string
}

// Request says what to gather.
type Request struct {
	Config   *config.Config
	Access   cluster.Access
	Progress finding.Progress
	// Fallback is the repository to take if neither the config nor the cluster names one.
	Fallback config.Repo
	// SyncOnly leaves out what lies outside Flux's namespace.
	SyncOnly bool
	// Offline leaves out the repository.
	Offline bool
}

// Gather reads the facts. Its error is only for a bad option, such as an unreadable file.
func Gather(ctx context.Context, r Request) (*Facts, error) {
	f := &Facts{Config: r.Config, assumed: map[scan.Ref]map[string]string{}}
	if err := f.open(r.Progress); err != nil {
		return nil, err
	}
	f.Install.Namespace = Namespace(r.Config, r.Access)

	var reads sync.WaitGroup
	defer reads.Wait()
	if f.connect(ctx, r.Access) {
		if !r.SyncOnly {
			reads.Go(func() { f.Cluster.read(ctx, f.Kube, f.Install.Namespace) })
		}
		f.Install.read(ctx, f.Kube)
	}
	f.Target = resolve(r.Config, &f.Install, r.Fallback)
	if r.Offline {
		f.Repo.unread(ErrNoRepository)
		return f, nil
	}
	return f, f.readRepository(ctx)
}

// Refresh reads the install again, after a run has changed it.
func (f *Facts) Refresh(ctx context.Context) error {
	f.Install = Install{Namespace: f.Install.Namespace}
	f.Install.read(ctx, f.Kube)
	return f.Install.Err
}

func (f *Facts) open(progress finding.Progress) (err error) {
	if f.Config.CAFile != "" {
		f.CA, err = os.ReadFile(f.Config.CAFile)
	}
	if err == nil {
		f.HTTP, err = forge.NewHTTP(f.CA)
	}
	if err != nil {
		return config.Errorf("%s: %w", f.Config.Origin("ca-file"), err)
	}
	f.Progress = progress
	f.Release = release.Source{Release: f.Config.Release, HTTP: f.HTTP}
	if cache, err := os.UserCacheDir(); err == nil {
		f.Release.CacheDir = filepath.Join(cache, "fluxstrap", "releases")
	}
	f.Author, err = gitrepo.NewAuthor(f.Config.Commit)
	return err
}

// parallel runs reads side by side, and returns when all have.
func parallel(reads ...func()) {
	var group sync.WaitGroup
	for _, read := range reads {
		group.Go(read)
	}
	group.Wait()
}

// Package observe reads the cluster, the Git host and the repository into a State.
// It judges nothing: a value that could not be read keeps its error.
package observe

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/clients/release"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Request says what to read.
type Request struct {
	Config   *config.Config
	Access   cluster.Access
	Progress finding.Progress
	// Fallback is the repository to use if neither the config nor the cluster specifies one.
	Fallback config.Repo
	// NeedsRepository makes it an error if the cluster is reached and nothing specifies a repository.
	NeedsRepository bool
	// Branch, if set, is read in place of FirstBranch, whose files make the cluster follow it.
	FirstBranch, Branch string
	// SyncOnly leaves out what is outside Flux's namespace.
	SyncOnly bool
	// Offline leaves out the repository.
	Offline bool
}

// Observer has read a State. It keeps the connections, and answers the reads that depend on a build.
type Observer struct {
	State   *state.State
	Clients clients.Set
	release.Source

	cfg *config.Config
	// unidentified is the reason why the host could not be asked which provider it is.
	unidentified error
	installation *github.Installation
	objects      cache[objectKey, state.Observed[*unstructured.Unstructured]]
	credentials  cache[credentialKey, state.Credential]
}

// Read reads the State. It returns an error only for a bad option, such as a file that cannot be read.
func Read(ctx context.Context, r Request) (*Observer, error) {
	o := &Observer{
		State: &state.State{}, Clients: clients.Set{Progress: r.Progress, Timeout: r.Config.Timeout},
		cfg: r.Config,
	}
	o.Clients.HostRetry = &hostretry.Policy{Timeout: r.Config.Timeout, Progress: r.Progress}
	if err := o.readLocal(); err != nil {
		return nil, err
	}
	s := o.State
	s.Install.Namespace = namespace(r.Config, r.Access)

	var reads sync.WaitGroup
	defer reads.Wait()
	if o.connect(ctx, r.Access) {
		api, namespace := o.Clients.Kube, s.Install.Namespace
		if !r.SyncOnly {
			reads.Go(func() { readCluster(ctx, api, namespace, &s.Cluster) })
		}
		s.Install = readInstall(ctx, api, namespace)
	}
	if err := o.chooseProvider(ctx, r); err != nil {
		return nil, err
	}
	o.Clients.Provider = r.Config.Provider.Spec()
	s.Target = resolveTarget(r, &s.Install)
	if r.NeedsRepository && s.Target.Repo.IsZero() && s.Cluster.Err == nil && s.Install.Err == nil {
		return nil, config.Errorf("no repository was specified; add --repo OWNER/NAME, " +
			"or run the command in a clone of the repository")
	}
	if r.Offline {
		o.repositoryUnread(state.ErrNoRepository)
		return o, nil
	}
	if err := o.readRepository(ctx); err != nil {
		return nil, err
	}
	// The test of the cluster's credential takes many round trips, so it runs while the repository is built.
	if !r.SyncOnly && s.Repo.Head.Err == nil && s.Install.FromGit() && s.Target.Is(s.Install.Source.Spec.URL) {
		go o.Credential(ctx, s.Install.SecretName(), s.Install.Source.Spec.URL)
	}
	return o, nil
}

// After returns an Observer for the time after a run, which has read Flux's namespace again.
func (o *Observer) After(ctx context.Context, head *gitrepo.Snapshot) (*Observer, error) {
	s := *o.State
	s.Install = readInstall(ctx, o.Clients.Kube, s.Install.Namespace)
	s.Repo.Head.Value = head
	return &Observer{State: &s, Clients: o.Clients, Source: o.Source, cfg: o.cfg}, s.Install.Err
}

// readLocal reads the files that the flags name.
func (o *Observer) readLocal() (err error) {
	s, cfg := o.State, o.cfg
	o.Source = release.Source{Release: cfg.Release}
	if cache, err := os.UserCacheDir(); err == nil {
		o.CacheDir = filepath.Join(cache, "fluxstrap", "releases")
	}
	if cfg.CAFile != "" {
		s.CA, err = os.ReadFile(cfg.CAFile)
	}
	if err == nil {
		o.HTTP, err = forge.NewHTTP(s.CA, o.Clients.HostRetry)
	}
	if err != nil {
		return config.Errorf("%s: %w", cfg.Origin("ca-file"), err)
	}
	if cfg.PrivateKeyFile != "" {
		signer, private, err := gitrepo.LoadKey(cfg.PrivateKeyFile, cfg.PrivateKeyPassphrase)
		if err != nil {
			return err
		}
		s.SuppliedKey = &state.KeyPair{Signer: signer, Private: private}
	}
	s.Author, err = gitrepo.NewAuthor(cfg.Commit)
	return err
}

// parallel runs reads at the same time, and returns when all are done.
func parallel(reads ...func()) {
	var group sync.WaitGroup
	for _, read := range reads {
		group.Go(read)
	}
	group.Wait()
}

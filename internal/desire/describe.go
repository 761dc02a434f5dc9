package desire

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Describe returns the config with what is installed filled in: installing from it changes nothing.
// The options are read from Git only, because the cluster shows them with the user's patches over them.
func Describe(given *config.Config, s *state.State) (*config.Config, error) {
	cfg, t, namespace := *given, &s.Target, s.Install.Namespace
	// The cluster of the current context may be another cluster of the same repository.
	isOther := s.Install.Root != nil && render.Path(s.Install.Root) != t.Path
	runsFlux := !isOther && (len(s.Install.Deployments) > 0 || s.Install.Source != nil)
	if t.Repo.IsZero() {
		cfg.Authoritative = !runsFlux
		return &cfg, nil
	}
	cfg.Repo, cfg.Branch, cfg.Path = t.Repo.BareName(), t.Branch, t.Path
	cfg.Hostname, cfg.Namespace = unless(t.Repo.Host, config.GitHubHost), unless(namespace, "flux-system")
	if t.Repo.URL != "" {
		cfg.Repo, cfg.Hostname, cfg.URL = "", "", t.Repo.URL
	}
	if s.Install.Root != nil && !isOther && s.Cluster.Context != s.Cluster.Address {
		cfg.Context = s.Cluster.Context
	}

	in, err := findInstalled(s, render.Layout{Path: cmp.Or(t.Path, "."), Namespace: namespace})
	cfg.Features = in.Features
	// An authoritative file would reset the options of an install that it does not describe.
	cfg.Authoritative = !runsFlux || in.Objects != nil && in.SyncInGit
	if in.Objects != nil {
		describeComponents(&cfg, in)
	}
	if in.SyncInGit {
		describeSync(&cfg, in.Sync.Options(namespace), t.Repo)
	}
	return &cfg, err
}

func describeComponents(cfg *config.Config, in Installed) {
	have, usual := in.Components, render.DefaultComponents(in.Components.Namespace)
	if !sizing.Named(cfg.Sizing) {
		cfg.Profile = sizing.Choice{Components: have.Components}.Profile()
		if cfg.Profile == "" {
			cfg.Controllers = have.Components
		}
	}
	cfg.Size = cmp.Or(cfg.Size, in.Size)
	cfg.Platform = cmp.Or(cfg.Platform, unless(in.Platform, config.NoPlatform))
	cfg.Version = cmp.Or(cfg.Version, have.Version)
	cfg.Registry = cmp.Or(cfg.Registry, unless(have.Registry, usual.Registry))
	cfg.ImagePullSecret = cmp.Or(cfg.ImagePullSecret, have.ImagePullSecret)
	cfg.LogLevel = cmp.Or(cfg.LogLevel, unless(have.LogLevel, usual.LogLevel))
	cfg.ClusterDomain = cmp.Or(cfg.ClusterDomain, unless(have.ClusterDomain, usual.ClusterDomain))
	cfg.WatchAllNamespaces = cmp.Or(cfg.WatchAllNamespaces, flag(have.WatchAllNamespaces, true))
	cfg.NetworkPolicy = cmp.Or(cfg.NetworkPolicy, flag(have.NetworkPolicy, true))
	if cfg.TolerationKeys == nil {
		cfg.TolerationKeys = have.TolerationKeys
	}
}

func describeSync(cfg *config.Config, have sync.Options, repo config.Repo) {
	usual := sync.MakeDefaultOptions()
	// Naming a token or an App here would be consent to store one, which is for the user to give.
	if auth := creds.AuthOf(have.URL, have.Secret, have.Provider); auth == config.DeployKey || auth == config.NoAuth {
		if auth == config.DeployKey && repo.URL != "" {
			auth = config.SSHKey
		}
		cfg.Auth = cmp.Or(cfg.Auth, auth)
	}
	if u, err := url.Parse(have.URL); err == nil && strings.EqualFold(u.Scheme, "ssh") {
		cfg.SSHHostname = cmp.Or(cfg.SSHHostname, unless(u.Host, repo.Host))
	}
	cfg.Interval = cmp.Or(cfg.Interval, unless(have.Interval, usual.Interval))
	cfg.SecretName = cmp.Or(cfg.SecretName, unless(have.Secret, usual.Secret))
	cfg.RecurseSubmodules = cmp.Or(cfg.RecurseSubmodules, flag(have.RecurseSubmodules, false))
	if cfg.SparseCheckout == nil {
		cfg.SparseCheckout = have.SparseCheckout
	}
}

// unless leaves a value out of the file if it is the usual one.
func unless[T comparable](value, usual T) (kept T) {
	if value != usual {
		kept = value
	}
	return kept
}

func flag(value, usual bool) *bool {
	if value == usual {
		return nil
	}
	return &value
}

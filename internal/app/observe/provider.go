package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/connect"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// chooseProvider sets the config's provider, if the user has not specified one. It decides which token is used,
// and so runs before any token is sent. If the host cannot be asked, the provider stays unset, and o.unidentified
// has the reason.
func (o *Observer) chooseProvider(ctx context.Context, r Request) error {
	cfg := o.cfg
	repo, followed := o.likelyRepository(r)
	if repo.IsZero() {
		return nil
	}
	target := state.Target{Hostname: cfg.Hostname, SSHHostname: cfg.SSHHostname}
	host := target.HTTPSHost(repo.Host)

	if cfg.Provider != "" {
		if cfg.InFile("provider") && cfg.Provider != config.AnyGit && !r.Offline && forge.Trusted(cfg, host) {
			return o.confirmProvider(ctx, host)
		}
		return nil
	}
	provider := config.ProviderAt(cmp.Or(host, repo.Host))
	switch {
	case provider != "":
	case host == "":
		provider = o.providerOfBareName(ctx, repo, followed)
	case r.Offline:
	case host == cfg.Hostname && !cfg.InFile("hostname"):
		provider, o.unidentified = connect.Identify(ctx, o.HTTP, host, config.ProviderNames())
	case cfg.SourceNamed:
		provider = o.providerOfURL(ctx, host)
	}
	if provider == config.AnyGit && (!cfg.Source.IsZero() || followed.IsZero()) { // only the cluster has a full URL
		return config.Errorf("%s has no API that fluxstrap knows: give the address to clone from with --url, "+
			"or specify the API with --provider", host)
	}
	return cfg.UseProvider(provider)
}

// likelyRepository returns the repository that the run will be about, and the one that the cluster syncs from.
func (o *Observer) likelyRepository(r Request) (repo, followed config.Repo) {
	install := &o.State.Install
	if install.FromGit() {
		followed = locate(o.cfg.Provider, install.Source.Spec.URL)
	}
	if install.Source == nil {
		return cmp.Or(o.cfg.Source, r.Fallback), followed
	}
	return cmp.Or(o.cfg.Source, followed), followed
}

// confirmProvider stops a config file from sending one provider's token to the host of another.
func (o *Observer) confirmProvider(ctx context.Context, host string) error {
	stated := o.cfg.Provider
	found := config.ProviderAt(host)
	if found != stated {
		found, o.unidentified = connect.Identify(ctx, o.HTTP, host, slices.Insert(config.ProviderNames(), 0, stated))
	}
	if o.unidentified != nil || found == stated || found == config.AnyGit {
		return nil
	}
	return config.Errorf("%s: %s is a %s host, not %s; correct the file, or override it with --provider",
		o.cfg.Origin("provider"), host, found.Spec().Title, stated.Spec().Title)
}

// providerOfBareName is for owner/name with no host. That is on GitHub, unless an environment variable specifies
// the host of another provider and something shows that this one is meant.
func (o *Observer) providerOfBareName(ctx context.Context, repo, followed config.Repo) config.Provider {
	if followed.Host != "" && followed.SameName(repo) {
		if provider := config.ProviderAt(followed.Host); provider != "" && provider.HostFromEnvironment() != "" {
			return provider
		}
	}
	for _, provider := range config.ProviderNames() {
		if provider == config.GitHub || provider.HostFromEnvironment() == "" || !provider.HasTokenInEnvironment() {
			continue
		}
		_, notOnGitHub := config.GitHub.Locate(repo.BareName())
		token, _ := forge.FindToken(ctx, o.cfg, forge.TokenHost(o.cfg)) // signing in reports a bad token
		onGitHub := config.ProviderAt(followed.Host) == config.GitHub || token.Value != "" || o.cfg.AppID != 0
		if notOnGitHub != nil || !onGitHub {
			return provider
		}
	}
	return config.GitHub
}

// providerOfURL is for a host that only --repo specifies. That is not enough for a GitHub token, so the host is
// asked only about the other providers for which the user has a token.
func (o *Observer) providerOfURL(ctx context.Context, host string) config.Provider {
	candidates := slices.DeleteFunc(config.ProviderNames(), func(provider config.Provider) bool {
		return provider == config.GitHub || !provider.HasTokenInEnvironment()
	})
	provider, err := connect.Identify(ctx, o.HTTP, host, candidates)
	if provider == config.AnyGit {
		return ""
	}
	o.unidentified = err
	return provider
}

// locate parses an address that the user did not type, and returns zero if it is not a repository's.
// While the provider is unknown, it accepts any Git URL, so that a message can name the host.
func locate(provider config.Provider, address string) config.Repo {
	repo, err := provider.Locate(address)
	if err != nil && provider == "" {
		repo, _ = config.ParseURL(address)
		repo.URL = ""
	}
	return repo
}

// unreadable returns the reason why the target's repository must not be asked, or nil.
func (o *Observer) unreadable() error {
	repo := o.State.Target.Repo
	switch {
	case repo.IsZero():
		return state.ErrNoRepository
	case o.unidentified != nil:
		return fmt.Errorf("asking %s for its kind of API: %w", repo.Host, o.unidentified)
	case repo.OverSSH():
		return nil
	case !forge.Trusted(o.cfg, repo.Host):
		return state.ErrUntrustedHost
	case repo.Unencrypted() && !o.cfg.AllowInsecureHTTP:
		return state.ErrUnencrypted
	}
	return nil
}

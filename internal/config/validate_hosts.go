package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// address is the repository as the user wrote it, and the flag of the option that has it.
type address struct{ flag, text string }

// repository sets Source, and the provider that --url implies.
func (v *validator) repository() {
	v.host("hostname", &v.Hostname)
	v.host("ssh-hostname", &v.SSHHostname)
	v.Hostname = strings.TrimSuffix(v.Hostname, ":443") // as in ParseRepo, since the two are compared

	given := address{"repo", v.Repo}
	if v.Owner != "" || v.Repository != "" {
		if v.Owner == "" || v.Repository == "" {
			v.problems = append(v.problems, errors.New("--owner and --repository go together; or use --repo owner/name"))
			return
		}
		if v.Repo == "" || !v.outranks("repo", "owner") {
			given = address{"owner", Repo{Owner: v.Owner, Name: v.Repository}.BareName()}
		}
	}
	if v.URL != "" && (given.text == "" || v.outranks("url", given.flag)) {
		given, v.Provider = address{"url", v.URL}, cmp.Or(v.Provider, AnyGit)
	}
	v.locate(given)
}

// locate parses the repository's address by the rules of the provider.
func (v *validator) locate(given address) {
	v.Repo, v.URL = "", ""
	if given.text == "" {
		return
	}
	source, err := v.Provider.Locate(given.text)
	if err == nil && v.providerIsKnown(source) {
		source, err = v.Provider.Spec().Locate(given.text)
	}
	if err != nil {
		v.rejectf(given.flag, "%v", err)
		return
	}
	v.Source, v.SourceNamed = source.withSSHUser(cmp.Or(v.Username, "git")), !v.InFile(given.flag)
	if v.Provider == "" {
		v.address = &given
	}

	// Marshal writes these, and a pasted URL may contain a password.
	switch {
	case v.Source.URL != "":
		v.URL = v.Source.URL
	case v.Source.Host != "":
		v.Repo = "https://" + v.Source.Host + "/" + v.Source.String()
	default:
		v.Repo = v.Source.BareName()
	}
	if v.Source.Unencrypted() && !v.AllowInsecureHTTP {
		v.rejectf(given.flag, "http:// would send your password unencrypted; use https://, or add --allow-insecure-http")
	}
	if v.Source.Host == "" && cmp.Or(v.Hostname, v.Provider.Spec().DefaultHost) == "" {
		v.rejectf("provider", "%s has no default host: add --hostname, or give the repository as a URL", v.Provider)
	}
}

// providerIsKnown reports whether the provider is specified, or can only be GitHub.
// If not, it is chosen once the cluster and the host have been read.
func (c *Config) providerIsKnown(source Repo) bool {
	if c.Provider != "" {
		return true
	}
	if host := cmp.Or(source.Host, c.Hostname); host != "" {
		return host == GitHubHost
	}
	return !source.IsZero() && !slices.ContainsFunc(ProviderNames(), func(p Provider) bool {
		return p != GitHub && p.HostFromEnvironment() != ""
	})
}

// UseProvider sets the provider of a config that specifies none, and checks the options that depend on it.
func (c *Config) UseProvider(provider Provider) error {
	if provider == "" {
		return nil
	}
	chosen := *c
	chosen.Provider = provider
	v := validator{Config: &chosen}
	if c.address != nil {
		v.locate(*c.address)
	}
	v.provided()
	if len(v.problems) > 0 {
		return &Error{Problems: v.problems}
	}
	if provider != GitHub { // the default stays unset, so that init does not write it
		*c = chosen
	}
	return nil
}

func (v *validator) host(flag string, host *string) {
	*host = BareHost(*host)
	if *host != "" && !hostPattern.MatchString(*host) {
		v.rejectf(flag, "%q is not a host or host:port", *host)
	}
}

// provided rejects the options that the provider does not support.
func (v *validator) provided() {
	if v.Source.OverSSH() && v.Auth != "" && v.Auth.Kind() != DeployKey {
		v.rejectf("auth", "%s needs the repository's https:// address", v.Auth)
	}
	if !v.providerIsKnown(v.Source) {
		return
	}
	spec := v.Provider.Spec()
	for _, option := range []struct {
		flag  string
		given bool
		needs Capability
	}{
		{"auth", v.Auth == GitHubApp, GitHubApps},
		{"auth", v.Auth == DeployToken && !v.DeployTokenAuth, DeployTokens},
		{"deploy-token-auth", v.Auth == DeployToken && v.DeployTokenAuth, DeployTokens},
		{"app-id", v.AppID != 0, GitHubApps},
		{"commitStatus", v.CommitStatus != nil, CommitStatuses},
		{"create-repo", v.CreateRepo, Repositories},
		{"team", len(v.Teams) > 0, Repositories},
		{"reconcile", v.Reconcile, Repositories},
		{"visibility", v.Visibility == Internal, InternalVisibility},
		{"webhook", v.Webhook != nil, Webhooks},
	} {
		if option.given && !v.Provider.Has(option.needs) {
			v.rejectf(option.flag, "needs an API for %s, which provider %s does not have", option.needs, spec.Name)
		}
	}
	if spec.Name == AnyGit {
		return
	}
	if v.WithBearerToken {
		v.rejectf("with-bearer-token", "is only for a plain Git server; use it with --url")
	}
	if v.Password != "" {
		v.rejectf("password", "is only for a plain Git server; use it with --url, or set %s", spec.TokenVariables[0])
	}
	host := cmp.Or(v.Source.Host, v.Hostname)
	for _, other := range Providers() {
		if host != "" && host == other.DefaultHost && !slices.Contains(spec.TokenVariables, other.TokenVariables[0]) {
			v.rejectf("provider", "%s is a %s host, not %s; use --provider %s", host, other.Title, spec.Title, other.Name)
		}
	}
}

func (v *validator) credentials() {
	if (v.AppKey != "" || v.AppKeyFile != "") && v.AppID == 0 && v.Provider.Has(GitHubApps) {
		v.rejectf("app-id", "is missing, and a GitHub App's key cannot be used without it")
	}
	if strings.Contains(v.Username+v.ClusterUsername, ":") {
		v.rejectf("username", "cannot contain a colon")
	}
	if v.Auth == DeployToken && (v.ClusterToken != "" || v.ClusterTokenFile != "") {
		v.rejectf("cluster-token", "conflicts with a deploy token that fluxstrap creates; to store yours, use --auth token")
	}
	if v.PullRequest && (v.Probe == CommitProbe || v.NoReconcile) {
		v.rejectf("pull-request", "does not commit to the cluster's branch, as the commit probe would; "+
			"use the branch probe")
	}
	if v.PullRequest && v.CreateRepo {
		v.rejectf("create-repo", "conflicts with %s; a new repository has no branch to merge into",
			v.Origin("pull-request"))
	}
}

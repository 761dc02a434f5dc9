package config

import (
	"errors"
	"strings"
)

// repository sets Source, and the provider that --url implies.
func (v *validator) repository() {
	v.host("hostname", &v.Hostname)
	v.host("ssh-hostname", &v.SSHHostname)
	v.Hostname = strings.TrimSuffix(v.Hostname, ":443") // as in ParseRepo, since the two are compared

	flag, text := "repo", v.Repo
	if v.Owner != "" || v.Repository != "" {
		flag, text = "owner", v.Owner+"/"+v.Repository
		switch {
		case v.Owner == "" || v.Repository == "":
			v.problems = append(v.problems, errors.New("--owner and --repository go together; or use --repo owner/name"))
			return
		case v.Repo != "" && v.outranks("repo", "owner"):
			flag, text = "repo", v.Repo
		}
	}
	if v.URL != "" && (text == "" || v.outranks("url", flag)) {
		if flag, text = "url", v.URL; v.Provider == "" {
			v.Provider = AnyGit
		}
	}
	if v.Repo, v.URL = "", ""; text == "" {
		return
	}
	var err error
	if v.Source, err = v.Provider.Locate(text); err != nil {
		v.rejectf(flag, "%v", err)
		return
	}
	v.SourceNamed = !v.InFile(flag)

	// Marshal writes these, and a pasted URL may hold a password.
	switch {
	case v.Provider == AnyGit:
		v.URL = v.Source.URL
	case v.Source.Host != "":
		v.Repo = "https://" + v.Source.Host + "/" + v.Source.String()
	default:
		v.Repo = v.Source.String()
	}
	if v.Provider.Spec().DefaultHost == "" && v.Source.Host == "" && v.Hostname == "" {
		v.rejectf("provider", "%s has no default host: add --hostname, or give the repository as a URL", v.Provider)
	}
}

func (v *validator) host(flag string, host *string) {
	if *host = BareHost(*host); *host != "" && !hostPattern.MatchString(*host) {
		v.rejectf(flag, "%q is not a host or host:port", *host)
	}
}

// provided rejects what the provider does not offer.
func (v *validator) provided() {
	for _, option := range []struct {
		flag  string
		given bool
		needs Capability
	}{
		{"auth", v.Auth == GitHubApp, GitHubApps},
		{"app-id", v.AppID != 0, GitHubApps},
		{"commitStatus", v.CommitStatus != nil, CommitStatuses},
		{"create-repo", v.CreateRepo, Repositories},
		{"team", len(v.Teams) > 0, Repositories},
		{"reconcile", v.Reconcile, Repositories},
		{"webhook", v.Webhook != nil, Webhooks},
	} {
		if option.given && !v.Provider.Has(option.needs) {
			v.rejectf(option.flag, "needs an API for %s, which provider %s does not have",
				option.needs, v.Provider.Spec().Name)
		}
	}
	if v.Source.OverSSH() && v.Auth != "" && v.Auth.Kind() != DeployKey {
		v.rejectf("auth", "%s needs the repository's https:// address", v.Auth)
	}
}

func (v *validator) credentials() {
	if (v.AppKey != "" || v.AppKeyFile != "") && v.AppID == 0 && v.Provider.Has(GitHubApps) {
		v.rejectf("app-id", "is missing, and a GitHub App's key is of no use without it")
	}
	if strings.Contains(v.Username+v.ClusterUsername, ":") {
		v.rejectf("username", "cannot hold a colon")
	}
	if v.PullRequest && (v.Probe == CommitProbe || v.NoReconcile) {
		v.rejectf("pull-request", "commits nothing to the cluster's branch, which the commit probe would; use the branch probe")
	}
	if v.PullRequest && v.CreateRepo {
		v.rejectf("create-repo", "conflicts with %s; a new repository has no branch to merge into", v.Origin("pull-request"))
	}
}

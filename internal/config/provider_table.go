package config

// Providers returns the table of providers.
func Providers() []ProviderSpec {
	return []ProviderSpec{gitHubSpec(), gitLabSpec(), giteaSpec(), forgejoSpec(), anyGitSpec()}
}

func gitHubSpec() ProviderSpec {
	return ProviderSpec{
		Name: GitHub, Title: "GitHub", RequestName: "pull request", Locate: ParseRepo,
		Capabilities: []Capability{
			Repositories, DeployKeys, PullRequests, Webhooks, BranchRules, CommitStatuses, GitHubApps,
		},
		DefaultHost:    GitHubHost,
		HostVariables:  []string{"GITHUB_SERVER_URL"},
		TokenVariables: []string{"GITHUB_TOKEN", "GH_TOKEN"},
		TokenCommand:   []string{"gh", "auth", "token", "--hostname"},
		// A personal token works with any user name, and an installation token only with this one.
		GitUser: "x-access-token",
		RSABits: 2048, SSHUsesHTTPSPort: true, KeyEndsWithToken: true,
		// GitHub sends a ping first, which a Receiver would otherwise answer with status 400.
		Receiver: Receiver{Type: "github", Events: []string{"ping", "push"}},
		Needs: Needs{
			Install:      "the repo scope, or a fine-grained one with Contents and Administration set to read and write",
			Read:         "the permission Contents: read",
			Push:         "the repo scope or the permission Contents: read and write",
			Create:       "the permission Administration: read and write on all of the owner's repositories",
			Keys:         "the permission Administration: read and write, from an admin of the repository",
			Webhooks:     "the permission Webhooks: read and write, from an admin of the repository",
			PullRequests: "the permission Pull requests: read and write",
		},
	}
}

func gitLabSpec() ProviderSpec {
	const api, asMaintainer = "the scope api", ", from a user with the role Maintainer"
	return ProviderSpec{
		Name: GitLab, Title: "GitLab", RequestName: "merge request", Locate: ParseNestedRepo,
		Capabilities: []Capability{
			Repositories, DeployKeys, DeployTokens, PullRequests, Webhooks, BranchRules, CommitStatuses,
			InternalVisibility,
		},
		DefaultHost:    "gitlab.com",
		HostVariables:  []string{"GITLAB_HOST", "CI_SERVER_URL"},
		TokenVariables: []string{"GITLAB_TOKEN"},
		// An access token works with any user name, and an OAuth token only with this one.
		GitUser:    "oauth2",
		RSABits:    2048,
		Receiver:   Receiver{Type: "gitlab", Events: []string{"Push Hook"}},
		StatusByID: true,
		Needs: Needs{
			Install: api + asMaintainer, Keys: api + asMaintainer, Webhooks: api + asMaintainer,
			Read: "the scope read_repository", Push: "the scope api or write_repository", PullRequests: api,
			Create: api + ", from a user who may create projects in the group",
		},
	}
}

func giteaSpec() ProviderSpec {
	const write, asAdmin = "the scope write:repository", ", from an admin of the repository"
	return ProviderSpec{
		Name: Gitea, Title: "Gitea", RequestName: "pull request", Locate: ParseRepo,
		Capabilities:   []Capability{Repositories, DeployKeys, PullRequests, Webhooks, BranchRules},
		DefaultHost:    "gitea.com",
		TokenVariables: []string{"GITEA_TOKEN", "FORGEJO_TOKEN"},
		GitUser:        "git",
		RSABits:        3072, // by default, Gitea rejects a shorter key
		// Gitea's deliveries also have the headers that the Receiver for GitHub reads.
		Receiver: gitHubSpec().Receiver,
		Needs: Needs{
			Install: write, Read: "the scope read:repository", Push: write, PullRequests: write,
			Create: write + ", and write:organization or write:user",
			Keys:   write + asAdmin, Webhooks: write + asAdmin,
		},
	}
}

func forgejoSpec() ProviderSpec {
	spec := giteaSpec()
	spec.Name, spec.Title, spec.DefaultHost = Forgejo, "Forgejo", ""
	spec.TokenVariables = []string{"FORGEJO_TOKEN", "GITEA_TOKEN"}
	return spec
}

func anyGitSpec() ProviderSpec {
	return ProviderSpec{
		Name: AnyGit, Title: "plain Git", RequestName: "pull request", Locate: ParseURL,
		TokenVariables: []string{"GIT_PASSWORD"},
		// A server may check the name, so the token is tested with the name that the cluster would get.
		GitUser: "git",
		RSABits: 2048,
		Needs: Needs{
			Install: "write access, and set --username if the server checks it",
			Read:    "read access", Push: "write access",
		},
	}
}

package preflight

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
)

func TestChecksOfRealHosts(t *testing.T) {
	token := func(value secret.Value) func(*world) { return func(w *world) { w.State.Repo.Token.Value = value } }
	expiring := func(w *world) { w.State.Repo.Info.Value.Expires = time.Now().Add(8 * time.Hour) }
	private := func(w *world) { w.State.Repo.Info.Value.Visibility = config.Private }
	public := func(w *world) { w.State.Repo.Info.Value.Visibility = config.Public }
	provider := func(name string) func(*world) {
		return commit(fixture.Patched("GitRepository", "/spec/provider", `"`+name+`"`))
	}
	checks := func(w *world) { w.State.Repo.Rules.Value = []forge.Rule{{Type: "workflows", Binding: true}} }
	archived := fmt.Errorf("%w: You can't push code to an archived project", transport.ErrAuthorizationFailed)
	table(t, install, map[string]row{
		"workload identity on AWS":   {config: "auth: none", change: both(private, provider("aws"))},
		"workload identity on Azure": {config: "auth: none", change: both(private, provider("azure"))},
		"workload identity beside a Secret": {
			installed: minimal + "auth: token", want: "pass credential.usable workload identity",
			change: both(private, provider("azure"), (*world).Sync, remove("Secret/flux-system/flux-system")),
		},
		"no identity": {
			config: "auth: none", change: both(private, provider("generic")), want: "fail credential.usable private",
		},
		"no identity, and public": {config: "auth: none", change: public},

		"an OAuth token makes the key": {change: token("gho_x"), want: "warn credential.keys OAuth"},
		"an App's user token makes it": {change: both(token("ghu_x"), expiring)},
		"an App's user token is stored": {
			change: both(token("ghu_x"), expiring), config: "auth: token", want: "fail credential.usable eight hours",
		},
		"an App's token without Administration": {
			change: both(token("ghs_x"), func(w *world) { w.State.Repo.Keys.Err = forge.ErrForbidden }),
			want:   "fail credential.keys If it is an App's",
		},

		"the reason for no push": {
			change: func(w *world) { w.State.Repo.PushErr = archived }, want: "fail repo.push archived project",
		},
		"the reason for no fetch": {change: unreadable(archived), want: "fail token.valid archived project"},
		"a rule on an empty repository": {
			change: both(checks, func(w *world) { w.State.Repo.Head.Value = &gitrepo.Snapshot{Branch: "main"} }),
			want:   "fail repo.protected first commit",
		},
		"SHA-256": {change: unreadable(gitrepo.ErrSHA256), want: "fail repo.access SHA-1"},
		"SHA-256, and empty": {
			change: func(w *world) { w.State.Repo.PushErr = gitrepo.ErrSHA256 }, want: "fail repo.push SHA-1",
		},
		"CodeCommit, as the user git": {
			change: func(w *world) {
				w.State.Target.Provider = config.AnyGit
				w.State.Target.Repo, _ = config.ParseURL("https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/fleet")
			},
			want: "fail credential.usable KEY-ID",
		},
		"no default branch": {
			change: both(unreadable(gitrepo.ErrNoBranch), func(w *world) { w.State.Target.Branch = "" }),
			want:   "fail repo.access no default branch",
		},
	})
}

package e2e

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// onGitLab returns the same cluster, with a GitLab host and a project two subgroups deep.
// The user also has a GitHub token, and has not specified the provider.
func (w *world) onGitLab() (*world, *githost.GitLab) {
	w.Helper()
	g := must(shared.NewGitLab())(w)
	w.Cleanup(g.Close)
	next := w.with("GITLAB_TOKEN="+g.Token, "GITHUB_TOKEN=ghp_not-for-gitlab")
	next = next.with("HTTPS_PROXY=" + g.URL()) // a run that chose a public host by mistake must not leave the machine
	project := g.AddGroup("platform/eu") + "/fleet"
	next.host, next.home = g.Host, w.TempDir()
	next.repo = must(g.CreateProject(w.Context(), project, githost.RepoOptions{Files: starter(nil)}))(w)
	return next, g
}

// gitLabFlags work for both `flux bootstrap gitlab` and `fluxstrap install`.
func gitLabFlags(g *githost.GitLab, more ...string) []string {
	return append([]string{
		"--owner", g.Org + "/platform/eu", "--repository", "fleet", "--path", path, twoControllers,
		"--hostname", g.Hostname, "--ssh-hostname", g.SSHHostname, "--ca-file", g.CAFile,
	}, more...)
}

func (w *world) fluxBootstrapGitLab(flags []string) *result {
	w.Helper()
	return w.exec(w.command(shared.Tools.Flux, append([]string{"bootstrap", "gitlab"}, flags...)...), nil)
}

// TestGitLab starts with the real flux CLI, which shows that the lab's front behaves enough like GitLab.
func TestGitLab(t *testing.T) {
	t.Parallel()
	w, g := (&world{TB: t}).onCluster(cluster.Options{}).onGitLab()
	// usesOnlyDeployToken returns the project's one valid deploy token, which the Secret must have.
	usesOnlyDeployToken := func(w *world) githost.DeployToken {
		valid := slices.DeleteFunc(g.DeployTokens(w.repo), func(t githost.DeployToken) bool { return t.Revoked })
		w.expect(len(valid) == 1 && w.stored(fluxNS, "password") == valid[0].Token, "one deploy token, not %d", len(valid))
		return valid[0]
	}

	w.step("the flux CLI installs with a key, and fluxstrap adopts that", func(w *world) {
		w.fluxBootstrapGitLab(gitLabFlags(g)).ok()
		w.run(append([]string{"install"}, gitLabFlags(g)...)...).unchanged()
	})
	w.try("a later command needs only the host", func(w *world) {
		w = w.with("FLUXSTRAP_HOSTNAME=")
		r := w.with("FLUXSTRAP_SSH_HOSTNAME=").run("install").refused("token.valid", "--hostname")
		r.want(!strings.Contains(r.stdout, "GITHUB_TOKEN") && len(g.Requests()) == 0, "no request, and no GitHub token")
		w.with("GITLAB_HOST="+g.Hostname, "GITHUB_TOKEN=").run("doctor").ok().finds("pass", "credential.usable")
	})
	w.step("the flux CLI switches to a deploy token, and fluxstrap adopts and rotates it", func(w *world) {
		flags := gitLabFlags(g, "--deploy-token-auth")
		w.fluxBootstrapGitLab(flags).ok()
		w.revokeKeys() // the flux CLI leaves its key
		before := usesOnlyDeployToken(w)
		w.run(append([]string{"install"}, flags...)...).unchanged()
		r := w.text("rotate", "--verbose").ok()
		after := usesOnlyDeployToken(w)
		w.expect(after.ID != before.ID && !strings.Contains(r.stdout+r.stderr, after.Token), "a new token, not shown")
	})
	w.step("a revoked deploy token is replaced, by a Maintainer", func(w *world) {
		g.RevokeDeployTokens(w.repo)
		developer := g.NewAccessToken(githost.GitLabGrant{Scopes: []string{"api"}, Role: githost.Developer})
		w.with("GITLAB_TOKEN="+developer).run("install").refused("credential.keys", "Maintainer")
		w.run("install", "--verify=false").ok()
		usesOnlyDeployToken(w)
	})
	w.step("push rules and a protected branch are reported, and a merge request gets past them", func(w *world) {
		g.SetPushRule(w.repo, &githost.PushRule{Message: "^OPS-", MemberCheck: true})
		w.check(w.repo.Protect(w.Context(), "main", githost.Ruleset))
		w.run("install", "--size", "small").refused("repo.protected", "--pull-request").
			finds("fail", "repo.protected", "--commit-message", "^OPS-").finds("fail", "repo.protected", "--author-email")
		g.SetPushRule(w.repo, nil)
		merge := func(string) { w.merge(1, githost.Squash) }
		w.meanwhile("waiting for the merge", merge, "install", "--size=small", "--pull-request", "--wait", "--verify=false").
			ok().says("/-/merge_requests/1")
	})
	w.step("uninstall deletes the cluster's deploy token, and no other", func(w *world) {
		theirs := g.AddDeployToken(w.repo, "backup", "read_repository")
		w.run("uninstall", "--yes").ok()
		valid := slices.DeleteFunc(g.DeployTokens(w.repo), func(t githost.DeployToken) bool { return t.Revoked })
		w.expect(len(valid) == 1 && valid[0].ID == theirs.ID && w.get(secret(fluxNS)) == nil, "only the other token")
	})
}

func TestGitLabFromNothing(t *testing.T) {
	t.Parallel()
	w, g := (&world{TB: t}).onCluster(cluster.Options{}).onGitLab()
	project, team := g.Org+"/platform/eu/new", g.AddGroup("ops")
	config := fmt.Sprintf(`
repo: %s
path: %s
components: [source-controller, kustomize-controller, notification-controller]
webhook: {url: "https://flux.example.com"}
commitStatus: {tokenVariable: STATUS_TOKEN}
`, project, path)
	w = w.with("STATUS_TOKEN=status", "FLUXSTRAP_CONFIG="+w.write("config.yaml", config))

	w.step("the project is created, with a key, a team and a webhook", func(w *world) {
		w.run("install", "--create-repo", "--visibility", "internal", "--team", team, "--verify=false").ok()
	})
	w.repo = g.Project(project)
	hooks := g.ProjectHooks(w.repo)
	w.expect(g.Visibility(w.repo) == "internal" && g.Shares(w.repo)[team] == githost.Maintainer, "the settings")
	w.expect(len(w.keys()) == 1 && w.keys()[0].ReadOnly, "one read-only key")
	w.expect(len(hooks) == 1 && hooks[0].PushEvents && hooks[0].Token == w.stored("fluxstrap-webhook", "token"), "a hook")
	w.expect(containsAll(w.files()[folder+"fluxstrap-webhook.yaml"], []string{"type: gitlab", "- Push Hook"}), "its Receiver")

	w.step("commit statuses use the project's ID, and the key is rotated", func(w *world) {
		w.run("install", "--verify=false").ok()
		status := w.files()[folder+"fluxstrap-commit-status.yaml"]
		w.expect(strings.Contains(status, "type: gitlab") && !strings.Contains(status, project), "the ID, in %s", status)
		w.run("install").unchanged()
		w.run("install", "--team", g.Org).unchanged().finds("warn", "repo.access", "is not given maintain access")
		before := w.keys()[0]
		w.run("rotate", "--verify=false").ok()
		w.expect(len(w.keys()) == 1 && w.keys()[0].Key != before.Key, "one new key")
	})
	w.step("the example jobs for GitLab CI", func(w *world) {
		base := w.head()
		w.commit(files{"fluxstrap.yaml": config})
		w.home = w.TempDir()
		clone := exec.Command("git", "clone", "--quiet", withLogin(g.URL()+"/"+project+".git", g.Token), w.home)
		clone.Env = []string{"GIT_SSL_CAINFO=" + g.CAFile, "GIT_CONFIG_NOSYSTEM=1"}
		w.check(clone.Run())
		w = w.with("PATH="+filepath.Dir(binary), "FLUXSTRAP_CONFIG=", "FLUXSTRAP_HOSTNAME=", "CI_SERVER_URL="+g.URL())
		type job struct{ Script []string }
		example := readYAML[struct{ Check, Install job }](w, "docs/example-gitlab-ci.yml")
		for script, env := range map[string][]string{
			example.Check.Script[0]:   {"GITLAB_TOKEN=", "KUBECONFIG=", "CI_MERGE_REQUEST_DIFF_BASE_SHA=" + base},
			example.Install.Script[0]: nil,
		} {
			w.exec(w.with(env...).command("/bin/sh", "-c", script), nil).ok()
			w.expect(strings.Contains(w.read("fluxstrap.xml"), "<testcase"), "a JUnit report from %s", script)
		}
	})
	if scaled(false, true) {
		w.step("a deploy token replaces the key", func(w *world) {
			w.run("install", "--deploy-token-auth").probed("commit")
			w.expect(len(w.keys()) == 0 && len(g.DeployTokens(w.repo)) == 1, "a deploy token, and no key")
		})
	}
	w.step("uninstall leaves nothing on GitLab", func(w *world) {
		w.run("uninstall", "--yes").ok()
		w.expect(len(w.keys())+len(g.ProjectHooks(w.repo))+len(g.DeployTokens(w.repo)) == 0, "no key, hook or token")
	})
}

// Each tool is stopped once it has pushed, on a cluster of its own that runs nothing.
func TestBothToolsWriteTheSameFilesForGitLab(t *testing.T) {
	t.Parallel()
	idle := cluster.Options{NoControllerManager: true, NoScheduler: true}
	theirs, ours := (&world{TB: t}).onCluster(idle), (&world{TB: t}).onCluster(idle)
	for _, flag := range scaled([]string{"--deploy-token-auth"}, []string{"--deploy-token-auth", "--token-auth", "--read-write-key"}) {
		theirs.try(flag, func(w *world) {
			w, g := w.onGitLab()
			flags := gitLabFlags(g, flag)
			w.signalAt(w.command(shared.Tools.Flux, append([]string{"bootstrap", "gitlab"}, flags...)...), os.Kill, atPush(2))
			want := w.files()
			w.commit(nil, folder+"gotk-components.yaml", folder+"gotk-sync.yaml", folder+"kustomization.yaml")

			w.cluster = ours.cluster
			w.signalAt(w.command(binary, append([]string{"install"}, flags...)...), os.Kill, atPush(1))
			w.expireLeases()
			w.expect(len(want) == 5 && maps.Equal(want, w.files()), "the same files, byte for byte")
		})
	}
}

func TestTheFlagsOfFluxBootstrapGit(t *testing.T) {
	w := newWorld(t).with("GITHUB_TOKEN=", "FLUXSTRAP_HOSTNAME=", "FLUXSTRAP_PATH="+path, "FLUXSTRAP_PROFILE=minimal")
	// This server has no TLS, and accepts only bearer tokens.
	host := must(url.Parse(w.host.URL()))(w)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Transport: w.host.HTTPClient().Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(host)
			if _, _, basic := r.In.BasicAuth(); basic {
				r.Out.Header.Del("Authorization")
			}
		},
	})
	w.Cleanup(server.Close)
	address := server.URL + "/" + w.repo.FullName() + ".git"
	install := []string{"install", "--url", address, "-p", w.host.Token, "--silent", "--verify=false"}

	w.run(install...).exits(2).says("--allow-insecure-http")
	install = append(install, "--allow-insecure-http")
	w.run(append(install, "-u", "me", "--token-auth")...).refused("token.valid")
	install = append(install, "--with-bearer-token")
	w.run(install...).ok().onlyGit()
	w.expect(w.field(source(fluxNS), "spec.url") == address && w.stored(fluxNS, "bearerToken") == w.host.Token, "HTTP")
	w.run(install...).unchanged()
}

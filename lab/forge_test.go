package lab_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/connect"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// provider is one whose client must pass the contract: the same tests, on the lab's front for that provider.
type provider config.Provider

// front is a host, and what differs between the providers' hosts.
type front struct {
	*githost.Host
	// writer is a token whose user is no admin, and reader one that cannot open a pull request.
	writer, reader string
	// team exists, and may be given the permission push.
	team string
}

func (p provider) start(t *testing.T, l *lab.Lab) front {
	t.Helper()
	if config.Provider(p) == config.GitLab {
		g := must(l.NewGitLab())(t)
		t.Cleanup(g.Close)
		return front{
			Host: g.Host, team: g.AddGroup("ops"),
			writer: g.NewAccessToken(githost.GitLabGrant{Scopes: []string{"api"}, Role: githost.Developer}),
			reader: g.NewAccessToken(githost.GitLabGrant{Scopes: []string{"read_api"}, Role: githost.Maintainer}),
		}
	}
	host := must(l.NewHost())(t)
	t.Cleanup(host.Close)
	check(t, host.NewGiteaTeam(t.Context(), "ops", githost.Write))
	return front{
		Host: host, team: "ops",
		writer: host.NewToken(githost.Grant{Scopes: []string{"repo"}, Role: githost.Writer}),
		reader: host.NewToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Write, PullRequests: githost.Read}),
	}
}

func (p provider) testContract(t *testing.T, l *lab.Lab) {
	t.Run("recognition", func(t *testing.T) {
		host := p.start(t, l)
		candidates := []config.Provider{config.GitLab, config.Provider(p)}
		got := must(connect.Identify(t.Context(), productHTTP(t, host.Host), host.Hostname, candidates))(t)
		if provider(got) != p {
			t.Errorf("the host was taken for %s", got)
		}
	})
	t.Run("settings", func(t *testing.T) { p.testSettings(t, p.start(t, l)) })
	// The lab merges in the same way behind every front, so each provider gets one of the styles.
	style := map[config.Provider]githost.MergeStyle{
		config.GitHub: githost.MergeCommit, config.Gitea: githost.Squash, config.GitLab: githost.Rebase,
	}[config.Provider(p)]
	t.Run("pull requests", func(t *testing.T) { p.testPullRequests(t, p.start(t, l), style) })
}

func productHTTP(t *testing.T, host *githost.Host) *http.Client {
	t.Helper()
	return must(forge.NewHTTP(must(os.ReadFile(host.CAFile))(t), &hostretry.Policy{Timeout: time.Minute}))(t)
}

func named(host *githost.Host, owner, name string) config.Repo {
	return config.Repo{Host: host.Hostname, Owner: owner, Name: name}
}

func (p provider) to(t *testing.T, host *githost.Host, owner, name, token string) forge.API {
	t.Helper()
	credentials := forge.Fixed(secret.Value(token))
	return connect.To(config.Provider(p), productHTTP(t, host), named(host, owner, name), credentials)
}

// loseFirstAnswers carries out the first POST to each path, and answers it with 502.
func loseFirstAnswers(host *githost.Host) {
	var seen sync.Map
	host.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, again := seen.LoadOrStore(r.Method+r.URL.Path, true); again || r.Method != http.MethodPost {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		})
	})
}

func expectKind(t *testing.T, what string, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func (p provider) testPullRequests(t *testing.T, front front, styles ...githost.MergeStyle) {
	host := front.Host
	repo := must(host.CreateRepo(t.Context(), githost.RepoOptions{Files: map[string]string{"README.md": "# fleet"}}))(t)
	ctx, f := t.Context(), p.to(t, host, host.Org, "fleet", host.Token)
	write := func(branch, file, content string) {
		must(repo.Commit(ctx, branch, githost.Change{Files: map[string]string{file: content}}))(t)
	}
	check(t, repo.Protect(ctx, "main", githost.Ruleset))
	if rules := must(f.Rules(ctx, "main", forge.Author{}))(t); len(rules) != 1 || !rules[0].Binding {
		t.Errorf("rules = %+v, want a binding one", rules)
	}
	loseFirstAnswers(host)

	// Each merge finds the base moved on, so each adds another number of commits.
	commits := map[githost.MergeStyle]int{githost.MergeCommit: 3, githost.Squash: 1, githost.Rebase: 2}
	for i, style := range styles {
		head, file := "flux/topic", string(style)
		write(head, file, "first")
		if open := must(f.FindPullRequest(ctx, head, "main"))(t); open != nil {
			t.Fatalf("%s: found %+v, and none is open", style, open)
		}
		pull := must(f.Propose(ctx, forge.PullRequest{Title: "first", Body: "plan", Head: head, Base: "main"}))(t)
		write(head, file, "second")
		pull.Title, pull.Body = "second", "new plan"
		must(f.Propose(ctx, pull))(t)
		if open := must(f.FindPullRequest(ctx, head, "main"))(t); open == nil || *open != pull || pull.Number != i+1 || !pull.Open || !strings.HasPrefix(pull.URL, host.URL()) {
			t.Fatalf("%s: found %+v, want %+v as number %d", style, open, pull, i+1)
		}
		write("main", "other", file)
		before := len(must(repo.Log(ctx, "main"))(t))
		check(t, repo.Merge(ctx, pull.Number, style))
		check(t, repo.DeleteBranch(ctx, head))
		if got := must(f.PullRequest(ctx, pull.Number))(t); got.Open || !got.Merged || got.Head != head {
			t.Errorf("%s: after the merge it is %+v", style, got)
		}
		if added := len(must(repo.Log(ctx, "main"))(t)) - before; added != commits[style] || must(repo.Files(ctx, "main"))(t)[file] != "second" {
			t.Errorf("%s added %d commits, want %d and the file", style, added, commits[style])
		}
	}

	write("clash", "other", "ours")
	write("main", "other", "theirs")
	clash := forge.PullRequest{Title: "clash", Head: "clash", Base: "main"}
	_, err := p.to(t, host, host.Org, "fleet", front.reader).Propose(ctx, clash)
	expectKind(t, "with a token that can only read", err, forge.ErrForbidden)
	number := must(f.Propose(ctx, clash))(t).Number
	expectKind(t, "a conflict", repo.Merge(ctx, number, githost.Squash), githost.ErrConflict)
	check(t, repo.ClosePullRequest(ctx, number))
	if got := must(f.PullRequest(ctx, number))(t); got.Open || got.Merged || got.Title != "clash" {
		t.Errorf("after closing it is %+v", got)
	}
	check(t, repo.ClosePullRequest(ctx, must(f.Propose(ctx, clash))(t).Number))
	must(f.Propose(ctx, clash))(t)
	check(t, repo.DeleteBranch(ctx, "clash"))
	var states []githost.PullState
	for _, pull := range must(repo.PullRequests(ctx))(t) {
		states = append(states, pull.State)
	}
	if want := append(slices.Repeat([]githost.PullState{githost.Merged}, len(styles)), githost.Closed, githost.Closed, githost.Closed); !slices.Equal(states, want) {
		t.Errorf("states = %v, want %v", states, want)
	}
	_, err = f.PullRequest(ctx, 99)
	expectKind(t, "no such number", err, forge.ErrNotFound)
}

// testSettings has every first answer to a POST lost, and nothing may be made twice.
func (p provider) testSettings(t *testing.T, front front) {
	host := front.Host
	ctx, f := t.Context(), p.to(t, host, host.Org, "new", host.Token)
	loseFirstAnswers(host)
	_, err := f.Repository(ctx)
	expectKind(t, "before it is made", err, forge.ErrNotFound)
	expectKind(t, "as another user", f.Create(ctx, true, config.Private), forge.ErrForbidden)
	check(t, f.Create(ctx, false, config.Private))
	check(t, p.to(t, host, host.User, "mine", host.Token).Create(ctx, true, config.Public))
	repo := host.Repo(host.Org, "new")
	if !repo.Private() || host.Repo(host.User, "mine").Private() {
		t.Error("want the organisation's repository private, and the user's public")
	}
	if err := f.Create(ctx, false, config.Public); err == nil {
		t.Error("a private repository passed for the public one that was asked for")
	}
	if open := must(f.FindPullRequest(ctx, "topic", "main"))(t); open != nil || len(must(f.Rules(ctx, "main", forge.Author{}))(t)) > 0 {
		t.Error("an empty repository has a pull request or a rule")
	}

	first := must(f.AddKey(ctx, forge.Key{Title: "same title", Public: newPublicKey(t), ReadOnly: true}))(t)
	second := must(f.AddKey(ctx, forge.Key{Title: "same title", Public: newPublicKey(t)}))(t)
	if keys := must(f.Keys(ctx))(t); len(keys) != 2 || keys[0].ID != first.ID || !keys[0].ReadOnly || keys[1].ReadOnly || keys[1].Title != "same title" {
		t.Errorf("keys = %+v, want two with one title", keys)
	}
	check(t, errors.Join(f.DeleteKey(ctx, first), f.DeleteKey(ctx, first)))
	if keys := must(repo.Keys(ctx))(t); len(keys) != 1 || keys[0].ID != second.ID || keys[0].Title != "same title" {
		t.Errorf("keys = %+v, want the second", keys)
	}

	hook := forge.Hook{URL: host.URL() + "/hook/1", Secret: "secret"}
	check(t, f.AddHook(ctx, hook))
	hooks := must(f.Hooks(ctx))(t)
	if len(hooks) != 1 || hooks[0].URL != hook.URL {
		t.Errorf("hooks = %+v, want one", hooks)
	}
	check(t, errors.Join(f.DeleteHook(ctx, hooks[0]), f.DeleteHook(ctx, hooks[0])))
	if hooks := must(f.Hooks(ctx))(t); len(hooks) > 0 {
		t.Errorf("hooks = %+v, want none", hooks)
	}

	before := must(f.Permission(ctx, front.team))(t)
	check(t, f.Grant(ctx, forge.Grant{Team: front.team, Permission: "push"}))
	if after := must(f.Permission(ctx, front.team))(t); before != "" || after != "push" {
		t.Errorf("the team went from %q to %q, want from none to push", before, after)
	}

	_, err = p.to(t, host, host.Org, "new", "wrong").Repository(ctx)
	expectKind(t, "a wrong token", err, forge.ErrBadToken)
	_, err = p.to(t, host, host.Org, "new", "").Repository(ctx)
	expectKind(t, "no token", err, forge.ErrNotFound)
	if _, err = p.to(t, host, host.Org, "new", front.writer).Keys(ctx); !forge.Denied(err) {
		t.Errorf("the keys, for one who is no admin: %v", err)
	}

	host.ResetRequests()
	check(t, f.SetVisibility(ctx, config.Public))
	must(repo.Commit(ctx, "trunk", githost.Change{Files: map[string]string{"a": "a"}}))(t)
	check(t, repo.Rename(ctx, "renamed"))
	if got := must(f.Repository(ctx))(t); got.Repo != named(host, host.Org, "renamed") || got.Visibility != config.Public || repo.Private() || got.DefaultBranch != "trunk" || len(host.Writes()) != 1 {
		t.Errorf("under its old name it is %+v, after the writes %v", got, host.Writes())
	}
	// A write under the old name lands, or fails; it never only seems to.
	if err := f.SetVisibility(ctx, config.Private); (err == nil) != repo.Private() {
		t.Errorf("a write under the old name gave %v, and private is %t", err, repo.Private())
	}
}

package lab_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitlab"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// testGitLabOnly covers what the contract of all providers leaves out.
func testGitLabOnly(t *testing.T, l *lab.Lab) {
	g := must(l.NewGitLab())(t)
	t.Cleanup(g.Close)
	ctx, group := t.Context(), g.AddGroup("platform/eu.west")
	as := func(grant githost.GitLabGrant) forge.API {
		token := secret.Value(g.NewAccessToken(grant))
		return gitlab.Connect(productHTTP(t, g.Host), named(g.Host, group, "fleet"), forge.Fixed(token))
	}
	expires := time.Now().AddDate(0, 1, 0).UTC().Truncate(24 * time.Hour)
	f := as(githost.GitLabGrant{Scopes: []string{"api"}, Role: githost.Maintainer, Expires: expires})
	developer := as(githost.GitLabGrant{Scopes: []string{"api"}, Role: githost.Developer, OAuth: true})
	rules := func(f forge.API, branch string, author forge.Author) string {
		var types []string
		for _, rule := range must(f.Rules(ctx, branch, author))(t) {
			if !rule.Admits("Add Flux\n", false) {
				types = append(types, rule.Type+map[bool]string{true: "!"}[rule.Binding])
			}
		}
		return strings.Join(types, ", ")
	}
	expect := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	loseFirstAnswers(g.Host)

	check(t, f.Create(ctx, false, config.Internal))
	repo := g.Project(group + "/fleet")
	got := must(f.Repository(ctx))(t)
	if got.Repo.Owner != group || got.Visibility != config.Internal || !got.Expires.Equal(expires) || got.ReadOnlyToken {
		t.Errorf("a project in a subgroup: got %+v", got)
	}
	reader := as(githost.GitLabGrant{Scopes: []string{"read_api"}, Role: githost.Maintainer})
	if !must(developer.Repository(ctx))(t).ShortLivedToken || !must(reader.Repository(ctx))(t).ReadOnlyToken {
		t.Error("an OAuth token or a read-only token was not recognised")
	}
	missing := gitlab.Connect(productHTTP(t, g.Host), named(g.Host, group+"/none", "x"), forge.Fixed(secret.Value(g.Token)))
	expectKind(t, "a group that does not exist", missing.Create(ctx, false, config.Private), forge.ErrNotFound)

	// The answer to the first POST is lost. Only the copy that this leaves may be deleted.
	earlier := g.AddDeployToken(repo, "cluster", "read_repository")
	added := must(f.AddToken(ctx, "cluster"))(t)
	tokens := g.DeployTokens(repo)
	if len(tokens) != 2 || tokens[0].ID != earlier.ID || tokens[1].Token != added.Value.Reveal() ||
		strings.Join(tokens[1].Scopes, ",") != "read_repository" {
		t.Errorf("deploy tokens = %+v, want the earlier one and the new one", tokens)
	}
	for range 2 {
		check(t, f.DeleteToken(ctx, added))
	}
	g.RevokeDeployTokens(repo)
	if listed := must(f.Tokens(ctx))(t); len(listed) > 0 {
		t.Errorf("listed %+v, which are revoked or deleted", listed)
	}

	team := g.AddGroup("ops")
	check(t, f.Grant(ctx, forge.Grant{Team: team, Permission: "push"}))
	check(t, f.Grant(ctx, forge.Grant{Team: team, Permission: "maintain"}))
	expectKind(t, "a role above the user's", f.Grant(ctx, forge.Grant{Team: team, Permission: "admin"}), forge.ErrForbidden)
	expect("the share after a change that failed", must(f.Permission(ctx, team))(t), "maintain")
	for _, parent := range []string{group, g.Org} {
		err := f.Grant(ctx, forge.Grant{Team: parent, Permission: "push"})
		if err == nil || !strings.Contains(err.Error(), "cannot be shared with the group it is in") {
			t.Errorf("a share with %s: got %v, want GitLab's refusal", parent, err)
		}
		_, err = f.Permission(ctx, parent)
		expectKind(t, "the access of "+parent, err, forge.ErrParentGroup)
	}

	flux := forge.Author{Name: "Flux"}
	expect("a Developer and an empty project", rules(developer, "main", flux), "protected branch")
	must(repo.Commit(ctx, "main", githost.Change{Files: map[string]string{"a": "a"}}))(t)
	expect("a Developer and the default branch", rules(developer, "main", flux), "protected branch!")
	expect("a Maintainer and the default branch", rules(f, "main", flux), "")
	check(t, repo.Protect(ctx, "release/*", githost.Ruleset))
	expect("a wildcard", rules(f, "release/1.0", flux), "protected branch")
	g.SetPushRule(repo, &githost.PushRule{
		Message: "^Add", NegativeMessage: "Flux", BranchName: "^feature/", AuthorEmail: `@example\.com$`,
		MemberCheck: true, CommitterCheck: true, RejectUnsigned: true,
	})
	expect("push rules", rules(f, "main", flux), "commit_message_pattern!, required_signatures!, "+
		"commit_author_email_pattern!, member_check!, commit_committer_check!")
	expect("push rules, with the user's address", rules(f, "topic", forge.Author{Email: g.User + "@Example.com"}),
		"branch_name_pattern!, commit_message_pattern!, required_signatures!")

	must(repo.Commit(ctx, "topic", githost.Change{Files: map[string]string{"a": "b"}}))(t)
	const body = "/merge\ntext\r/close\n /indented\n"
	request := must(f.Propose(ctx, forge.PullRequest{Title: "t", Body: body, Head: "topic", Base: "main"}))(t)
	expect("the description as read", request.Body, body)
	expect("the description as stored", must(repo.PullRequests(ctx))(t)[0].Body, " /merge\ntext\r /close\n  /indented\n")
}

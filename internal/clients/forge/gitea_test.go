package forge_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitea"
)

func serveGitea(t *testing.T, handler http.HandlerFunc) forge.API {
	t.Helper()
	client, repo := listen(t, handler)
	return gitea.Connect(client, repo, forge.Fixed("token"))
}

func TestClassifyGitea(t *testing.T) {
	for _, tt := range []struct {
		answer  answer
		kind    error
		message string
	}{
		{answer{401, `{"message":"token is required"}`, ""}, forge.ErrBadToken, "Unauthorized: token is required"},
		{answer{403, `{"message":"token lacks a scope"}`, ""}, forge.ErrForbidden, "Forbidden: token lacks a scope"},
		{answer{404, `{"message":"not found"}`, ""}, forge.ErrNotFound, "Not Found"},
		{answer{404, "<html>a whole page</html>", ""}, forge.ErrNotFound, "Not Found"},
		{answer{422, `{"message":"Key content has been used as non-deploy key"}`, ""}, forge.ErrKeyInUse, "Unprocessable Entity: Key content"},
		{answer{429, "", "Retry-After: 3600"}, forge.ErrRateLimited, "Too Many Requests (rate limited until"},
	} {
		_, err := serveGitea(t, tt.answer.ServeHTTP).Repository(t.Context())
		if !errors.Is(err, tt.kind) || !strings.HasPrefix(err.Error(), tt.message) || strings.Contains(err.Error(), "html") {
			t.Errorf("%v: got %#v", tt.answer, err)
		}
	}
}

func TestGiteaListsEndAtAnEmptyPageIfThereIsNoCount(t *testing.T) {
	g := serveGitea(t, func(w http.ResponseWriter, r *http.Request) {
		answer{200, map[string]string{"1": `[{"id":1}]`, "2": `[{"id":2}]`, "3": "[]"}[r.URL.Query().Get("page")], ""}.ServeHTTP(w, r)
	})
	if got, err := g.Keys(t.Context()); err != nil || len(got) != 2 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestGiteaNamesItsSSHUser(t *testing.T) {
	for _, address := range []string{"forgejo@git.example:acme/fleet.git", "ssh://forgejo@git.example:2222/acme/fleet.git"} {
		if got, err := serveGitea(t, answer{200, `{"ssh_url":"` + address + `"}`, ""}.ServeHTTP).Repository(t.Context()); err != nil || got.SSHUser != "forgejo" {
			t.Errorf("%s: got %q, %v", address, got.SSHUser, err)
		}
	}
}

func TestGiteaRules(t *testing.T) {
	const branch, pushable = "branches/main", `{"protected":true,"user_can_push":true,"effective_branch_protection_name":"m"}`
	for name, tt := range map[string]struct {
		routes routes
		want   string
	}{
		"unprotected":        {routes{branch: "{}"}, ""},
		"no push":            {routes{branch: `{"protected":true}`}, "pull_request!"},
		"but to some files":  {routes{branch: `{"protected":true}`, "branch_protections/main": `{"unprotected_file_patterns":"clusters/**"}`}, "pull_request"},
		"allowed, no admin":  {routes{branch: pushable}, ""},
		"signatures":         {routes{branch: pushable, "branch_protections/m": `{"enable_push":true,"require_signed_commits":true}`}, forge.RuleSignatures + "!"},
		"new branch":         {routes{}, ""},
		"new branch, a rule": {routes{"branch_protections/main": "{}"}, "creation!"},
	} {
		rules, err := serveGitea(t, tt.routes.ServeHTTP).Rules(t.Context(), "main", forge.Author{})
		var got strings.Builder
		for _, rule := range rules {
			got.WriteString(rule.Type + map[bool]string{true: "!"}[rule.Binding])
		}
		if err != nil || got.String() != tt.want {
			t.Errorf("%s: got %q, %v", name, &got, err)
		}
	}
}

func TestAGiteaTeamGetsNoOtherPermissionThanWasAskedFor(t *testing.T) {
	for grant, want := range map[forge.Grant]string{
		{"OPS", "maintain"}: "<nil>", {"ops", "pull"}: "this one's is push", {"root", "push"}: "this one's is admin", {"none", "push"}: "no such team",
	} {
		err := serveGitea(t, answer{
			200, `[{"name":"ops","permission":"none","units_map":{"repo.code":"write"}},{"name":"root","permission":"owner"}]`, "X-Total-Count: 2",
		}.ServeHTTP).Grant(t.Context(), grant)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v", grant, err)
		}
	}
}

package forge_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

type answer struct {
	status       int
	body, header string
}

func (a answer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	for line := range strings.Lines(a.header) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		w.Header().Set(name, value)
	}
	w.WriteHeader(a.status)
	_, _ = io.WriteString(w, a.body)
}

// routes answers by the path below the repository, and with 404 to all else.
type routes map[string]string

func (m routes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a := answer{status: 404}
	_, path, _ := strings.Cut(r.URL.EscapedPath(), "/repos/acme/fleet/")
	if body, ok := m[path]; ok {
		a = answer{status: 200, body: body}
	}
	a.ServeHTTP(w, r)
}

// listen starts a host, and returns a client that trusts it and a repository on it.
func listen(t *testing.T, handler http.HandlerFunc) (*http.Client, config.Repo) {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	client, err := forge.NewHTTP(ca, &hostretry.Policy{Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return client, config.Repo{Host: server.Listener.Addr().String(), Owner: "acme", Name: "fleet"}
}

func serve(t *testing.T, handler http.HandlerFunc) forge.API {
	t.Helper()
	client, repo := listen(t, handler)
	return github.Connect(client, repo, forge.Fixed("token"))
}

// inTurn gives the answers one by one, and then the last for ever.
func inTurn(t *testing.T, answers ...answer) (forge.API, *atomic.Int32) {
	t.Helper()
	var calls atomic.Int32
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		answers[min(int(calls.Add(1)), len(answers))-1].ServeHTTP(w, r)
	}), &calls
}

func TestClassify(t *testing.T) {
	for _, tt := range []struct {
		answer  answer
		kind    error
		message string
	}{
		{answer{401, `{"message":"Bad credentials"}`, "Retry-After: 0"}, forge.ErrBadToken, "Unauthorized: Bad credentials"},
		{answer{403, "<html>", "X-GitHub-SSO: required; url=link"}, forge.ErrSSO, "Forbidden"},
		{answer{403, `{"message":"no"}`, ""}, forge.ErrForbidden, "Forbidden: no"},
		{answer{403, `{"message":"GitHub Actions is not permitted to create or approve pull requests."}`, ""}, forge.ErrPullsBlocked, "Forbidden: GitHub Actions is not permitted to create or approve pull requests."},
		{answer{404, `{"message":"Not Found"}`, ""}, forge.ErrNotFound, "Not Found"},
		{answer{422, `{"errors":[{"message":"Deploy keys are disabled"}]}`, ""}, forge.ErrKeysDisabled, "Unprocessable Entity: Deploy keys are disabled"},
		{answer{422, `{"errors":[{"field":"name","code":"invalid"}]}`, ""}, nil, "Unprocessable Entity: name invalid"},
	} {
		g, calls := inTurn(t, tt.answer)
		_, err := g.Repository(t.Context())
		var got *forge.Error
		if !errors.As(err, &got) || !errors.Is(got.Kind, tt.kind) || got.Message != tt.message || calls.Load() != 1 {
			t.Errorf("%v: got %#v after %d calls", tt.answer, err, calls.Load())
		}
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for _, fault := range []answer{{403, "", "Retry-After: 0"}, {429, "", "Retry-After: 0"}, {502, "", ""}} {
		g, calls := inTurn(t, fault, answer{200, `{"default_branch":"trunk"}`, ""})
		if got, err := g.Repository(t.Context()); err != nil || got.DefaultBranch != "trunk" || calls.Load() != 2 {
			t.Errorf("%v: got %v after %d calls", fault, err, calls.Load())
		}
	}
}

func TestKeysAreReadFromEveryPage(t *testing.T) {
	g := serve(t, func(w http.ResponseWriter, r *http.Request) {
		map[string]answer{
			"1": {200, `[{"id":1,"last_used":null}]`, `Link: </keys?page=2>; rel="next"`},
			"2": {200, `[{"id":2,"read_only":true}]`, ""},
		}[r.URL.Query().Get("page")].ServeHTTP(w, r)
	})
	if got, err := g.Keys(t.Context()); err != nil || !slices.Equal(got, []forge.Key{{ID: 1}, {ID: 2, ReadOnly: true}}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestKeyInUseIsOursOnlyIfListed(t *testing.T) {
	for listed, want := range map[string]error{"ours": nil, "other": forge.ErrKeyInUse} {
		g, _ := inTurn(t, answer{422, `{"errors":[{"message":"key is already in use"}]}`, ""}, answer{200, `[{"id":7,"key":"` + listed + `"}]`, ""})
		if key, err := g.AddKey(t.Context(), forge.Key{Public: "ours"}); !errors.Is(err, want) || (key.ID == 7) != (want == nil) {
			t.Errorf("%s: got %v, %v", listed, key, err)
		}
	}
}

func TestCreateForAUser(t *testing.T) {
	for user, want := range map[answer]error{
		{200, `{"login":"ACME"}`, ""}: nil, {200, `{"login":"other"}`, ""}: forge.ErrForbidden, {401, "", ""}: forge.ErrBadToken,
	} {
		g, _ := inTurn(t, user, answer{201, "{}", ""})
		if err := g.Create(t.Context(), true, config.Private); !errors.Is(err, want) {
			t.Errorf("%v: got %v, want %v", user, err, want)
		}
	}
}

func TestTokenStaysWithItsHost(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		answer{200, fmt.Sprintf(`{"name":%q}`, r.Header.Get("Authorization")), ""}.ServeHTTP(w, r)
	}
	_, other := listen(t, echo)
	for location, want := range map[string]string{"/moved": "Bearer token", "https://" + other.Host: ""} {
		g := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				echo(w, r)
				return
			}
			http.Redirect(w, r, location, http.StatusMovedPermanently)
		})
		if got, err := g.Repository(t.Context()); err != nil || got.Repo.Name != want {
			t.Errorf("%s received %q, %v", location, got.Repo.Name, err)
		}
	}
}

func TestFindToken(t *testing.T) {
	for _, tt := range []struct{ file, github, gh, want string }{
		{"\ufefffile\r\n", "a", "b", "file"},
		{"\xff\xfef\x00\r\x00\n\x00", "", "", "f"},
		{"", "a\n", "b", "a"},
		{"", "", "b", "b"},
		{"", "", "", ""},
		{"Bearer hunter2", "a", "", "error"},
	} {
		dir, file := t.TempDir(), ""
		t.Setenv("PATH", dir)
		t.Setenv("GITHUB_TOKEN", tt.github)
		t.Setenv("GH_TOKEN", tt.gh)
		if tt.file != "" {
			file = filepath.Join(dir, "token")
			if err := os.WriteFile(file, []byte(tt.file), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		token, err := forge.FindToken(t.Context(), &config.Config{Host: config.Host{TokenFile: file}}, "git.example")
		got := token.Value.Reveal()
		if err != nil && !strings.Contains(err.Error(), "hunter2") {
			got = "error"
		}
		if got != tt.want {
			t.Errorf("%+v: got %q, %v", tt, got, err)
		}
	}
}

func TestRules(t *testing.T) {
	const (
		branch, ruleset, classic = "branches/a%2Fb", "rules/branches/a%2Fb", "branches/a%2Fb/protection"
		protected                = `{"protected":true}`
		never, always            = `{"current_user_can_bypass":"never"}`, `{"current_user_can_bypass":"always"}`
		listed                   = `[{"type":"brand_new","parameters":{"x":1}},{"type":"deletion"},{"type":"creation"},{"type":"pull_request"}]`
	)
	for name, tt := range map[string]struct {
		routes routes
		want   string // ! marks a binding rule
	}{
		"unprotected":    {routes{branch: "{}"}, ""},
		"ruleset":        {routes{branch: protected, ruleset: listed, "rulesets/0": never}, "pull_request!"},
		"bypass":         {routes{branch: protected, ruleset: listed, "rulesets/0": always, classic: "{}"}, ""},
		"unknown bypass": {routes{branch: protected, ruleset: listed}, "pull_request"},
		"new branch":     {routes{ruleset: listed, "rulesets/0": never}, "creation!"},
		"no repository":  {routes{}, ""},
		"classic":        {routes{branch: protected, classic: `{"enforce_admins":{"enabled":true},"required_pull_request_reviews":{}}`}, "pull_request!"},
		"some may bypass": {routes{branch: protected, classic: `{"enforce_admins":{"enabled":true},
			"required_pull_request_reviews":{"bypass_pull_request_allowances":{"apps":[{"id":1}]}}}`}, "pull_request"},
		"admins pass":  {routes{branch: protected, classic: `{"required_pull_request_reviews":{}}`}, ""},
		"not an admin": {routes{branch: protected}, "branch protection"},
	} {
		rules, err := serve(t, tt.routes.ServeHTTP).Rules(t.Context(), "a/b", forge.Author{})
		var got strings.Builder
		for _, rule := range rules {
			got.WriteString(rule.Type + map[bool]string{true: "!"}[rule.Binding])
		}
		if err != nil || got.String() != tt.want {
			t.Errorf("%s: got %q, %v", name, &got, err)
		}
	}
}

func TestMessageRules(t *testing.T) {
	for _, tt := range []struct {
		operator, pattern string
		negate, want      bool
	}{
		{"starts_with", "fix:", false, true},
		{"starts_with", "feat:", false, false},
		{"ends_with", "OPS-1", false, true},
		{"contains", "OPS", true, false},
		{"regex", `^OPS-\d+$`, false, true},
		{"regex", `^(?!wip)`, false, true},
	} {
		rule := forge.Rule{Type: forge.RuleMessage}
		rule.Parameters.Operator, rule.Parameters.Pattern, rule.Parameters.Negate = tt.operator, tt.pattern, tt.negate
		if got := rule.Admits("fix: sync\n\nOPS-1\n", false); got != tt.want {
			t.Errorf("%+v: got %t", tt, got)
		}
	}
}

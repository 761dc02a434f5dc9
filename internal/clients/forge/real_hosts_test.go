package forge_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestAFieldThatIsNotUsedMayHaveAnyType(t *testing.T) {
	const repo = `{"name":"fleet","permissions":{"push":true},"custom_properties":{"teams":["a","b"]}}`
	const pull = `{"number":5,"head":{"ref":"ours","repo":` + repo + `},"base":{"ref":"main","repo":` + repo + `}}`
	ctx := t.Context()
	for name, tt := range map[string]struct {
		body string
		call func(forge.API) (ok bool, err error)
	}{
		"read": {repo, func(g forge.API) (bool, error) {
			got, err := g.Repository(ctx)
			return got.Repo.Name == "fleet", err
		}},
		"create":     {repo, func(g forge.API) (bool, error) { return true, g.Create(ctx, false, config.Private) }},
		"visibility": {repo, func(g forge.API) (bool, error) { return true, g.SetVisibility(ctx, config.Private) }},
		"team": {repo, func(g forge.API) (bool, error) {
			got, err := g.Permission(ctx, "ops")
			return got == "push", err
		}},
		"find a pull request": {"[" + pull + "]", func(g forge.API) (bool, error) {
			got, err := g.FindPullRequest(ctx, "ours", "main")
			return got != nil, err
		}},
		"open a pull request": {pull, func(g forge.API) (bool, error) {
			got, err := g.Propose(ctx, forge.PullRequest{})
			return got.Number == 5, err
		}},
		"host keys": {`{"ssh_keys":["a"],"hooks":{}}`, func(g forge.API) (bool, error) {
			got, err := g.HostKeys(ctx)
			return len(got) == 1, err
		}},
	} {
		g, _ := inTurn(t, answer{200, tt.body, ""})
		if ok, err := tt.call(g); !ok || err != nil {
			t.Errorf("%s: got %t, %v", name, ok, err)
		}
	}
}

func TestAnExpiryDateThatIsThePresentIsIgnored(t *testing.T) {
	for left, ignored := range map[time.Duration]bool{0: true, time.Hour: false} {
		expires := time.Now().Add(left).UTC().Format("2006-01-02 15:04:05 MST")
		g, _ := inTurn(t, answer{200, "{}", "GitHub-Authentication-Token-Expiration: " + expires})
		if got, err := g.Repository(t.Context()); err != nil || got.Expires.IsZero() != ignored {
			t.Errorf("%s: got %v, %v", left, got.Expires, err)
		}
	}
}

func TestASignInPageIsARefusal(t *testing.T) {
	for reply, want := range map[answer]int{
		{302, "", "Location: /_signin?realm=dev.azure.com"}:                        401,
		{203, "<html>", "Content-Type: text/html; charset=utf-8"}:                  401,
		{200, "<html>", "Content-Type: text/html"}:                                 401,
		{301, "", "Location: /fleet.git/info/refs?service=git-upload-pack"}:        200,
		{200, "0000", "Content-Type: application/x-git-upload-pack-advertisement"}: 200,
		{502, "<html>", "Content-Type: text/html"}:                                 502,
	} {
		host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/fleet/info/refs" {
				reply.ServeHTTP(w, r)
			}
		}))
		client := forge.GitHTTP(host.Client(), host.URL, "", forge.Fixed(""))
		response, err := client.Get(host.URL + "/fleet/info/refs?service=git-upload-pack")
		if err != nil {
			t.Fatal(err)
		}
		_, err = io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode != want {
			t.Errorf("%v: got %d, %v", reply, response.StatusCode, err)
		}
		host.Close()
	}
}

func TestRulesThatAreEasyToMisjudge(t *testing.T) {
	const (
		branch, ruleset, classic = "branches/main", "rules/branches/main", "branches/main/protection"
		byRuleset                = `{"protected":true,"protection":{"enabled":false}}`
		byClassic                = `{"protected":true,"protection":{"enabled":true}}`
		reviews                  = `{"required_pull_request_reviews":{}}`
		checks                   = "required_status_checks"
	)
	name := func(prefix string) string {
		return `[{"type":"branch_name_pattern","parameters":{"operator":"starts_with","pattern":"` + prefix + `"}}]`
	}
	for title, tt := range map[string]struct {
		routes routes
		asApp  bool
		want   string
	}{
		"a harmless ruleset":        {routes{branch: byRuleset, ruleset: `[{"type":"deletion"}]`}, false, ""},
		"hidden classic protection": {routes{branch: byClassic}, false, "branch protection"},
		"an admin passes":           {routes{branch: byClassic, classic: reviews}, false, ""},
		"an App is no admin":        {routes{branch: byClassic, classic: reviews}, true, "pull_request"},
		"only users may push":       {routes{branch: byClassic, classic: `{"restrictions":{}}`}, true, "restrictions"},
		"an App may push":           {routes{branch: byClassic, classic: `{"restrictions":{"apps":[{}]}}`}, true, ""},
		"checks on a new branch":    {routes{ruleset: `[{"type":"` + checks + `"}]`}, false, checks},
		"checks that spare it": {
			routes{ruleset: `[{"type":"workflows","parameters":{"do_not_enforce_on_create":true}}]`}, false, "",
		},
		"a wrong name": {routes{ruleset: name("feature/")}, false, "branch_name_pattern"},
		"a right name": {routes{ruleset: name("ma")}, false, ""},
		"an address": {
			routes{branch: byRuleset, ruleset: `[{"type":"committer_email_pattern","parameters":{"pattern":"@"}}]`},
			false, "committer_email_pattern",
		},
	} {
		host := httptest.NewTLSServer(tt.routes)
		token := forge.Fixed("ghp_x")
		if tt.asApp {
			token = forge.Fixed("ghs_x")
		}
		repo := config.Repo{Host: host.Listener.Addr().String(), Owner: "acme", Name: "fleet"}
		rules, err := github.Connect(host.Client(), repo, token).Rules(t.Context(), "main", forge.Author{})
		host.Close()
		got := ""
		for _, rule := range rules {
			got += rule.Type
		}
		if err != nil || got != tt.want {
			t.Errorf("%s: got %q, %v", title, got, err)
		}
	}
}

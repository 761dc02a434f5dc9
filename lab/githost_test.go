package lab_test

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

type answer struct {
	status int
	header http.Header
	body   string
}

func ask(t *testing.T, host *githost.Host, token, method, path, body string) answer {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, host.URL()+path, strings.NewReader(body))
	check(t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	client := host.HTTPClient()
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	check(t, err)
	content, err := io.ReadAll(resp.Body)
	check(t, err)
	check(t, resp.Body.Close())
	return answer{resp.StatusCode, resp.Header, string(content)}
}

func (a answer) expect(t *testing.T, status int, text string) {
	t.Helper()
	if all := fmt.Sprint(a.header, a.body); a.status != status || !strings.Contains(all, text) {
		t.Errorf("got %d %s, want %d with %q", a.status, all, status, text)
	}
}

func testTokens(t *testing.T, l *lab.Lab) {
	host, repo := newRepo(t, l)
	scopes := []string{"repo"}
	for name, test := range map[string]struct {
		token string
		// want holds the answers to reading the repository, listing its keys, fetching and pushing.
		want [4]int
	}{
		"administrator":  {host.Token, [4]int{200, 200, 200, 200}},
		"anonymous":      {"", [4]int{404, 404, 401, 401}},
		"unknown":        {"ghp_unknown", [4]int{401, 401, 401, 401}},
		"expired":        {host.NewToken(githost.Grant{Scopes: scopes, Expires: time.Now()}), [4]int{401, 401, 401, 401}},
		"no scope":       {host.NewToken(githost.Grant{}), [4]int{404, 404, 404, 404}},
		"outsider":       {host.NewToken(githost.Grant{Scopes: scopes, Outsider: true}), [4]int{404, 404, 404, 404}},
		"writer":         {host.NewToken(githost.Grant{Scopes: scopes, Role: githost.Writer}), [4]int{200, 404, 200, 200}},
		"reader":         {host.NewToken(githost.Grant{Scopes: scopes, Role: githost.Reader}), [4]int{200, 404, 200, 403}},
		"no SSO":         {host.NewToken(githost.Grant{Scopes: scopes, NoSSO: true}), [4]int{403, 403, 403, 403}},
		"metadata only":  {host.NewToken(githost.Grant{Kind: githost.FineGrained}), [4]int{200, 403, 403, 403}},
		"read-only":      {host.NewToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Read, Administration: githost.Read}), [4]int{200, 200, 200, 403}},
		"Actions' token": {host.NewToken(githost.Grant{Kind: githost.Actions, Contents: githost.Write}), [4]int{200, 403, 200, 200}},
	} {
		api, refs := "/api/v3/repos/"+repo.FullName(), "/"+repo.FullName()+".git/info/refs?service="
		var got [4]int
		for i, path := range []string{api, api + "/keys", refs + "git-upload-pack", refs + "git-receive-pack"} {
			got[i] = ask(t, host, test.token, http.MethodGet, path, "").status
		}
		if got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
	if writes := host.Writes(); len(writes) > 0 {
		t.Errorf("reads were counted as writes: %v", writes)
	}
}

func testRepositories(t *testing.T, l *lab.Lab) {
	host, repo := newRepo(t, l)
	ctx, api := t.Context(), "/api/v3/repos/"+repo.FullName()
	_, err := repo.Commit(ctx, "main", githost.Change{Files: map[string]string{"a b/c.yaml": "c"}, Delete: []string{"README.md"}})
	check(t, err)
	check(t, repo.Tag(ctx, "v1", "main"))
	files, err := repo.Files(ctx, "main")
	check(t, err)
	log, err := repo.Log(ctx, "main")
	check(t, err)
	if !maps.Equal(files, map[string]string{"a b/c.yaml": "c"}) || len(log) != 2 {
		t.Errorf("files = %v after the commits %v", files, log)
	}

	check(t, repo.Protect(ctx, "main", githost.Ruleset))
	ask(t, host, host.Token, http.MethodGet, api+"/branches/main", "").expect(t, 200, `"protected":true`)
	ask(t, host, host.Token, http.MethodGet, api+"/rules/branches/main", "").expect(t, 200, `"type":"pull_request"`)
	clone, env := t.TempDir(), []string{"GIT_SSL_CAINFO=" + host.CAFile}
	mustRun(t, env, "git", "clone", strings.Replace(repo.HTTPSURL(), "//", "//git:"+host.Token+"@", 1), clone)
	mustRun(t, env, "git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@lab.test", "commit", "--allow-empty", "-m", "new")
	if out, err := run(t, env, "git", "-C", clone, "push"); err == nil || !strings.Contains(out, "protected branch") {
		t.Errorf("a push to a protected branch gave %v: %s", err, out)
	}
	mustRun(t, env, "git", "-C", clone, "push", "origin", "HEAD:a/topic")
	ask(t, host, host.Token, http.MethodGet, api+"/branches/a/topic", "").expect(t, 200, `"protected":false`)

	check(t, repo.Rename(ctx, "renamed"))
	ask(t, host, host.Token, http.MethodGet, api, "").expect(t, 301, "/api/v3/repositories/")
	mustRun(t, env, "git", "-C", clone, "fetch")
	check(t, repo.Archive(ctx))
	api = "/api/v3/repos/" + repo.FullName()
	ask(t, host, host.Token, http.MethodGet, api, "").expect(t, 200, `"archived":true,"default_branch":"main"`)
	ask(t, host, host.Token, http.MethodPost, api+"/keys", "{}").expect(t, 403, "archived")

	ask(t, host, host.Token, http.MethodPost, "/api/v3/user/repos", `{"name":"mine"}`).expect(t, 201, `"private":false`)
	ask(t, host, host.Token, http.MethodPost, "/api/v3/user/repos", `{"name":"Mine"}`).expect(t, 422, "name already exists")
	ask(t, host, host.Token, http.MethodPatch, "/api/v3/repos/"+host.User+"/mine", `{"private":true}`).expect(t, 200, `"private":true`)
}

func testDeployKeys(t *testing.T, l *lab.Lab) {
	host, repo := newRepo(t, l)
	keys := "/api/v3/repos/" + repo.FullName() + "/keys"
	first, second := newKeyRequest(t), newKeyRequest(t)
	token := host.NewToken(githost.Grant{Scopes: []string{"repo"}})
	ask(t, host, host.Token, http.MethodPost, keys, first).expect(t, 201, `"read_only":false`)
	ask(t, host, token, http.MethodPost, keys, second).expect(t, 201, `"title":"same title"`)
	ask(t, host, token, http.MethodPost, keys, first).expect(t, 422, "key is already in use")
	ask(t, host, token, http.MethodPost, keys, `{"key":"nonsense"}`).expect(t, 422, "key is invalid")
	ask(t, host, token, http.MethodGet, keys+"?per_page=1", "").expect(t, 200, `page=2&per_page=1>; rel="next"`)

	check(t, host.RevokeToken(t.Context(), token))
	left, err := repo.Keys(t.Context())
	check(t, err)
	if len(left) != 1 || !strings.Contains(first, left[0].Key) {
		t.Errorf("keys = %v, want only the one made with the other token", left)
	}

	host.DisableDeployKeys(true)
	ask(t, host, host.Token, http.MethodPost, keys, second).expect(t, 422, "Deploy keys are disabled")
	owner := host.NewToken(githost.Grant{Scopes: []string{"admin:org"}})
	ask(t, host, owner, http.MethodGet, "/api/v3/orgs/"+host.Org, "").
		expect(t, 200, `"deploy_keys_enabled_for_repositories":false`)
	ask(t, host, "", http.MethodGet, "/api/v3/meta", "").expect(t, 200, strings.Fields(host.KnownHosts())[2])
}

func newPublicKey(t *testing.T) string {
	t.Helper()
	public, _, err := ed25519.GenerateKey(nil)
	check(t, err)
	return string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public))(t)))
}

func newKeyRequest(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf(`{"title":"same title","key":%q}`, newPublicKey(t))
}

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

func fineGrained(contents, administration githost.Access) githost.Grant {
	return githost.Grant{Kind: githost.FineGrained, Contents: contents, Administration: administration}
}

func TestRefusalsOfTokens(t *testing.T) {
	w := newWorld(t)
	repoScope := []string{"repo"}
	for name, c := range map[string]struct {
		grant githost.Grant
		args  []string
		id    string
		says  []string
	}{
		"no single sign-on":     {githost.Grant{Scopes: repoScope, NoSSO: true}, nil, "token.valid", []string{"single sign-on", "https://"}},
		"no repo scope":         {githost.Grant{Scopes: []string{"gist"}}, nil, "token.valid", []string{"repo scope", "gist"}},
		"cannot fetch":          {fineGrained(githost.None, githost.Write), nil, "token.valid", []string{"Contents: read and write"}},
		"cannot push":           {fineGrained(githost.Read, githost.Write), nil, "repo.push", []string{"Contents: read and write"}},
		"cannot manage keys":    {fineGrained(githost.Write, githost.None), nil, "credential.keys", []string{"Administration: read and write", "--auth token"}},
		"not an admin":          {githost.Grant{Scopes: repoScope, Role: githost.Writer}, nil, "credential.keys", []string{"not an admin", "--auth token"}},
		"hidden repository":     {githost.Grant{Kind: githost.FineGrained, Outsider: true}, nil, "repo.access", []string{"does not exist", "hidden"}},
		"a job's, for a key":    {githost.Grant{Kind: githost.Actions, Contents: githost.Write}, nil, "credential.keys", []string{"personal access token"}},
		"a job's, to be stored": {githost.Grant{Kind: githost.Actions, Contents: githost.Write}, []string{"--token-auth"}, "credential.usable", []string{"ends with the job", "FLUXSTRAP_CLUSTER_TOKEN"}},
	} {
		w.try(name, func(w *world) { w.withToken(c.grant).minimal(c.args...).refused(c.id, c.says...) })
	}
	w.try("none, or a bad one, which is tried once", func(w *world) {
		w.with("GITHUB_TOKEN=").minimal().refused("token.valid", "no token was found", "GITHUB_TOKEN")
		w.with("GITHUB_TOKEN=ghp_wrong").minimal().refused("token.valid", "rejects the token from GITHUB_TOKEN")
		asked := slices.DeleteFunc(w.host.Requests(), func(r traffic.Request) bool { return strings.Contains(r.Path, "/download/") })
		w.expect(len(asked) == 2 && strings.HasSuffix(asked[0].Path, "/meta"),
			"one request that identifies the host, and one with the token, but saw %v", asked)
	})
	w.try("their twins pass", func(w *world) {
		w.withToken(fineGrained(githost.Write, githost.Write)).passes().finds("pass", "credential.keys", "if this token is revoked")
		w.withToken(githost.Grant{Scopes: repoScope, Role: githost.Writer}).passes("--auth", "token")
		expires := time.Now().AddDate(0, 0, 9)
		w.withToken(githost.Grant{Scopes: repoScope, Expires: expires}).passes().finds("warn", "token.expiry", expires.UTC().Format(time.DateOnly), "stops working then")
	})
	w.try("the GitHub CLI's login is used, but never stored", func(w *world) {
		w.write("bin/gh", "#!/bin/sh\necho "+w.host.Token+"\n")
		w.with("GITHUB_TOKEN=").passes()
		w.with("GITHUB_TOKEN=").minimal("--auth", "token").refused("credential.usable", "never stored")
	})
	w.try("a host that only a file or a URL names gets no request", func(w *world) {
		w = w.with("FLUXSTRAP_HOSTNAME=", "FLUXSTRAP_MANIFESTS=", "FLUXSTRAP_FLUX_BINARY="+shared.Tools.Flux)
		w.minimal("-f", w.write("theirs.yaml", "hostname: "+w.host.Hostname)).refused("token.valid", "--hostname "+w.host.Hostname)
		w.expect(len(w.host.Requests()) == 0, "no request")
		w.run("install", "--repo", w.repo.HTTPSURL()).refused("token.valid", "--hostname")
		w.expect(len(w.host.Requests()) == 0, "no request")
		w.with("GITHUB_SERVER_URL=" + w.host.URL()).passes()
	})
	w.try("a key that the token can list but not add", func(w *world) {
		w.withToken(fineGrained(githost.Write, githost.Read)).minimal().exits(3).finds("fail", "credential.keys", "Administration: read and write")
		w.expect(len(w.keys()) == 0 && len(w.log()) == 1 && w.get(namespace(fluxNS)) == nil, "nothing to have changed")
	})
}

func TestRefusalsOfRepositories(t *testing.T) {
	w := newWorld(t)
	w.try("missing, or without the branch", func(w *world) {
		w.minimal("--repo", w.host.Org+"/typo").refused("repo.access", "does not exist", "hidden", "--create-repo")
		w.minimal("--branch", "master").refused("repo.access", "no branch master", "main")
	})
	w.try("private, with no credential", func(w *world) {
		w.minimal("--auth", "none").refused("credential.usable", "private")
		w.withRepo(githost.RepoOptions{Public: true}).passes("--auth", "none")
	})
	w.try("deploy keys are off", func(w *world) {
		w = w.withFiles(nil)
		w.host.DisableDeployKeys(true)
		owner := githost.Grant{Scopes: []string{"repo", "admin:org"}}
		w.withToken(owner).minimal().refused("credential.keys", "turned off", "--auth token")
		w.minimal().exits(3).finds("fail", "credential.keys", "turn deploy keys on", "--auth token")
		w.host.Intercept(answering("/keys", http.StatusOK, `[{"id": 1, "key": "ssh-ed25519 x", "enabled": false}]`))
		w.minimal().refused("credential.keys", "turned off")
		w.passes("--auth", "token")
	})
	w.try("archived", func(w *world) {
		w = w.withFiles(nil)
		w.check(w.repo.Archive(w.Context()))
		w.minimal().refused("repo.push", "archived")
	})
	w.try("protected", func(w *world) {
		for _, protection := range []githost.Protection{githost.Ruleset, githost.ClassicProtection, githost.NoForcePush} {
			w := w.withFiles(nil)
			w.check(w.repo.Protect(w.Context(), "main", protection))
			if protection == githost.NoForcePush {
				w.passes()
				job := w.withToken(githost.Grant{Kind: githost.Actions, Contents: githost.Write})
				r := job.minimal("--dry-run")
				r.want(!strings.Contains(r.stdout+r.stderr, "repo.protected"), "no finding for a harmless ruleset")
			} else {
				w.minimal().refused("repo.protected", "pull_request", "add --pull-request")
			}
		}
	})
	w.try("a push that is rejected all the same takes its key back", func(w *world) {
		w = w.withFiles(nil)
		w.check(w.repo.Protect(w.Context(), "main", githost.Ruleset))
		w.minimal("--allow", "repo.protected").exits(3).finds("fail", "repo.protected", "rejected the push", "protected branch").says("All changes were undone")
		w.expect(len(w.keys()) == 0 && w.get(namespace(fluxNS)) == nil, "no key and no Flux")
		w.minimal("--allow", "repo.protected", "--team", "ops").exits(1).says("these changes were not undone")
	})
	w.try("rules on signatures and messages", func(w *world) {
		w = w.withFiles(nil)
		w.check(w.repo.Protect(w.Context(), "main", githost.NoForcePush))
		w.host.Intercept(answering("/rules/branches/", http.StatusOK, `[{"type": "required_signatures", "ruleset_id": 1}, {"type": "not_yet_invented"},
			{"type": "committer_email_pattern", "ruleset_id": 1,
				"parameters": {"operator": "ends_with", "pattern": "@a.b"}},
			{"type": "commit_message_pattern", "ruleset_id": 1, "parameters": {"operator": "starts_with", "pattern": "chore:"}}]`))
		w.minimal().refused("repo.protected", "--ssh-signing-key-file").refused("repo.protected", "--commit-message", "chore:")
		key, _ := w.sshKey("signing")
		signed := []string{"--ssh-signing-key-file", key, "--commit-message", "chore: Flux"}
		w.minimal(signed...).refused("repo.protected", "no email address").refused("repo.protected", "ends_with @a.b")
		w.minimal("--dry-run", "--pull-request").ok().finds("warn", "repo.pull-request", "--author-email", "@a.b")
		w.passes(append(signed, "--author-email", "flux@a.b")...)
	})
	w.try("a host that publishes no SSH key", func(w *world) {
		w = w.withFiles(nil)
		w.host.HideHostKeys(true)
		w.passes().finds("warn", "credential.host-key", "SHA256:")
		w.minimal("--ssh-hostname", "127.0.0.1:1").refused("credential.host-key", "--auth token")
	})
	w.try("a release that is not there", func(w *world) {
		w.minimal("--version", "2.8.99").refused("flux.release", "404")
		w.minimal("--version", "0.41.2").refused("flux.version", "v2.0.0")
	})
}

// answering stages one answer for the requests whose path holds the text.
func answering(text string, status int, body string) traffic.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.URL.Path, text) {
				next.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
		})
	}
}

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// asApp returns the world with a new App's key, and no token.
func (w *world) asApp(options githost.AppOptions) (*world, *githost.App) {
	app := must(w.host.NewApp(options))(w)
	return w.with("GITHUB_TOKEN=", fmt.Sprint("FLUXSTRAP_APP_ID=", app.ID), "FLUXSTRAP_APP_PRIVATE_KEY="+app.Key), app
}

// stored returns one entry of a Secret in Flux's namespace.
func (w *world) stored(name, key string) string {
	w.Helper()
	return string(must(base64.StdEncoding.DecodeString(w.field(secret(name), "data."+key)))(w))
}

func TestAppsAndClusterTokens(t *testing.T) {
	admin := newWorld(t).installed()
	w, app := admin.asApp(githost.AppOptions{Contents: githost.Write, Administration: githost.Write})
	const appSecret = fluxNS + "-app"

	w.try("an App that cannot do the work is refused", func(w *world) {
		w.with("FLUXSTRAP_APP_PRIVATE_KEY=nonsense").install().exits(2).says("not an RSA key")
		w.with("FLUXSTRAP_APP_ID=7").install().refused("token.valid", "rejects the key of App 7")
		reader, _ := w.asApp(githost.AppOptions{Contents: githost.Read})
		reader.install("--auth", "github-app").refused("repo.push", "the App may not push")
		w.install("--auth", "github-app", "--secret-name", fluxNS).refused("credential.usable", "needs a Secret of its own")
	})
	w.step("a switch to the App, killed after its push, is finished by the next run", func(w *world) {
		w.signalAt(w.command(binary, "install", "--auth", "github-app"), os.Kill, func(_ int, write traffic.Request) bool { return isPush(write) })
		w.expireLeases()
		w.install("--auth", "github-app", "--verify=false").ok()
		w.expect(w.field(source(fluxNS), "spec.provider") == "github" && w.stored(appSecret, "githubAppPrivateKey") == app.Key, "a source that uses the App")
		w.expect(len(w.keys()) == 0 && w.get(secret(fluxNS)) == nil, "the key and its Secret to be gone")
		w.syncs()
	})
	admin.try("a token that can only read leaves it so", func(w *world) {
		w.withToken(githost.Grant{Kind: githost.Actions, Contents: githost.Read}).run("install").unchanged().finds("pass", "credential.usable")
	})
	w.step("an App that is gone is named, and another takes its place", func(w *world) {
		w.run("rotate").refused("credential.usable", "already has this key")
		app.Uninstall()
		admin.run("doctor").named("credential.usable", "rejects the cluster's github-app")
		next, other := w.asApp(githost.AppOptions{Contents: githost.Write})
		next.run("install").refused("credential.usable", "only if you ask for that")
		oneLine := strings.ReplaceAll(other.Key, "\n", `\n`)
		next.with("FLUXSTRAP_APP_PRIVATE_KEY="+oneLine).run("install", "--auth", "github-app", "--verify=false").ok()
		w.expect(w.stored(appSecret, "githubAppPrivateKey") == other.Key, "the other App's key")
	})

	readOnly := func() string {
		return w.host.NewToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Read})
	}
	admin.step("the cluster gets a token of its own, and never the administrator's", func(w *world) {
		outsider := w.host.NewToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Read, Outsider: true})
		w.with("FLUXSTRAP_CLUSTER_TOKEN="+outsider).install("--auth", "token").refused("credential.usable", "cannot read")
		w.with("FLUXSTRAP_CLUSTER_TOKEN="+w.host.Token).preflight("--auth", "token").ok().finds("warn", "credential.usable", "can push")

		token := readOnly()
		w.install("--auth", "token", "--cluster-token-file", w.write("token", token+"\r\n"), "--verify=false").ok().finds("pass", "credential.usable", "cannot push")
		w.expect(w.stored(fluxNS, "password") == token && w.get(secret(appSecret)) == nil && w.field(source(fluxNS), "spec.provider") == "", "that token alone")
	})
	admin.try("that token is not shown to another host", func(w *world) {
		other, token := w.withFiles(nil), w.stored(fluxNS, "password")
		other.host.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
				if _, password, _ := r.BasicAuth(); password == token {
					w.Errorf("the stored token went to %s", r.URL)
				}
				next.ServeHTTP(to, r)
			})
		})
		other.preflight("--allow", "sync.target").refused("credential.usable", "is for another host")
	})
	admin.step("a new one replaces it", func(w *world) {
		token := readOnly()
		w.with("FLUXSTRAP_CLUSTER_TOKEN=" + token).install("--verify=false").ok()
		w.expect(w.stored(fluxNS, "password") == token, "the new token")
	})
}

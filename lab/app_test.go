package lab_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func testApps(t *testing.T, l *lab.Lab) {
	host, repo := newRepo(t, l)
	ctx, base, fleet := t.Context(), productHTTP(t, host), named(host, host.Org, "fleet")
	must(host.CreateRepo(ctx, githost.RepoOptions{Name: "other"}))(t)
	as := func(app *githost.App) forge.App { return forge.App{ID: app.ID, Key: secret.Value(app.Key)} }

	// A token with under a minute to live is replaced at each use.
	app := must(host.NewApp(githost.AppOptions{Only: repo, Contents: githost.Write, PullRequests: githost.Read, TokenLifetime: time.Minute}))(t)
	installation := must(github.FindInstallation(ctx, base, as(app), fleet))(t)
	if want := (forge.Permissions{Contents: "write", PullRequests: "read"}); installation.ID != app.InstallationID || installation.Permissions != want || installation.APIURL != host.APIURL() {
		t.Errorf("installation = %+v", installation)
	}
	must(github.Connect(base, fleet, installation.Token).Repository(ctx))(t)
	if minted := len(app.Tokens()); minted != 2 || len(host.Writes()) > 0 {
		t.Errorf("%d tokens were minted, want 2; writes: %v", minted, host.Writes())
	}
	_, err := github.Connect(base, fleet, installation.Token).Keys(ctx)
	expectKind(t, "beyond its permissions", err, forge.ErrForbidden)
	_, err = github.Connect(base, named(host, host.Org, "other"), installation.Token).Repository(ctx)
	expectKind(t, "beyond its repository", err, forge.ErrNotFound)

	check(t, repo.Protect(ctx, "main", githost.Ruleset))
	clone, env := t.TempDir(), []string{"GIT_SSL_CAINFO=" + host.CAFile}
	mustRun(t, env, "git", "clone", strings.Replace(repo.HTTPSURL(), "//", "//x-access-token:"+must(installation.Token(ctx))(t).Reveal()+"@", 1), clone)
	mustRun(t, env, "git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@lab.test", "commit", "--allow-empty", "-m", "new")
	if out, err := run(t, env, "git", "-C", clone, "push"); err == nil || !strings.Contains(out, "protected branch") {
		t.Errorf("the App's push to a protected branch gave %v: %s", err, out)
	}
	mustRun(t, env, "git", "-C", clone, "push", "origin", "HEAD:topic")

	stale := must(host.NewApp(githost.AppOptions{Personal: true, TokenLifetime: -time.Second}))(t)
	unmade := named(host, host.User, "unmade")
	_, err = github.Connect(base, unmade, must(github.FindInstallation(ctx, base, as(stale), unmade))(t).Token).Repository(ctx)
	expectKind(t, "an expired token, of an installation found by its owner", err, forge.ErrBadToken)
	for what, tt := range map[string]struct {
		app  forge.App
		want error
	}{
		"installed elsewhere":  {as(stale), forge.ErrNotInstalled},
		"another installation": {forge.App{ID: app.ID, InstallationID: stale.InstallationID, Key: secret.Value(app.Key)}, forge.ErrNotInstalled},
		"another App's key":    {forge.App{ID: app.ID, Key: secret.Value(stale.Key)}, forge.ErrBadToken},
		"the same, minting":    {forge.App{ID: app.ID, InstallationID: app.InstallationID, Key: secret.Value(stale.Key)}, forge.ErrBadToken},
	} {
		_, err := github.FindInstallation(ctx, base, tt.app, fleet)
		expectKind(t, what, err, tt.want)
	}

	key := must(jwt.ParseRSAPrivateKeyFromPEM([]byte(app.Key)))(t)
	for _, tt := range []struct {
		method          jwt.SigningMethod
		issued, expires time.Duration
		says            string
	}{
		{jwt.SigningMethodRS512, -time.Minute, 5 * time.Minute, "could not be decoded"},
		{jwt.SigningMethodRS256, 4 * time.Minute, 5 * time.Minute, "'iat'"},
		{jwt.SigningMethodRS256, -time.Minute, -time.Second, "'exp'"},
		{jwt.SigningMethodRS256, -time.Minute, 15 * time.Minute, "too far"},
	} {
		signed := must(jwt.NewWithClaims(tt.method, jwt.RegisteredClaims{
			Issuer: fmt.Sprint(app.ID), IssuedAt: jwt.NewNumericDate(time.Now().Add(tt.issued)), ExpiresAt: jwt.NewNumericDate(time.Now().Add(tt.expires)),
		}).SignedString(key))(t)
		ask(t, host, signed, http.MethodGet, "/api/v3/orgs/"+host.Org+"/installation", "").expect(t, 401, tt.says)
	}

	app.Uninstall()
	_, err = github.Connect(base, fleet, installation.Token).Repository(ctx)
	expectKind(t, "uninstalled in the middle of a run", err, forge.ErrNotInstalled)
}

// expectSyncByApp has the real source-controller mint a token, and fetch with it.
func expectSyncByApp(t *testing.T, c *cluster.Cluster, host *githost.Host, repo *githost.Repo) {
	t.Helper()
	app := must(host.NewApp(githost.AppOptions{Contents: githost.Read}))(t)
	check(t, c.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "app"},
		StringData: map[string]string{
			"githubAppID": fmt.Sprint(app.ID), "githubAppInstallationID": fmt.Sprint(app.InstallationID), "githubAppPrivateKey": app.Key,
			"githubAppBaseURL": host.APIURL(), "ca.crt": string(must(os.ReadFile(host.CAFile))(t)),
		},
	}))
	source := &unstructured.Unstructured{}
	check(t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {namespace: default, name: app}
spec: {provider: github, url: %q, ref: {branch: main}, secretRef: {name: app}, interval: 1h}`, repo.HTTPSURL()), source))
	check(t, c.Client.Create(t.Context(), source))
	want := "main@sha1:" + must(repo.Head(t.Context(), "main"))(t)
	eventually(t, "source-controller has fetched as the App", func() error {
		check(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(source), source))
		if got, _, _ := unstructured.NestedString(source.Object, "status", "artifact", "revision"); got != want || len(app.Tokens()) == 0 {
			return fmt.Errorf("status is %v", source.Object["status"])
		}
		return nil
	})
}

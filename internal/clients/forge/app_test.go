package forge_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// inProcess returns a client that opens no connection, whatever host it is asked for.
func inProcess(handler http.HandlerFunc) *http.Client {
	return &http.Client{Transport: forge.RoundTripper(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		handler(w, r)
		return w.Result(), nil
	})}
}

func TestApp(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	app := forge.App{ID: 1, Key: secret.Value(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))}
	repo := config.Repo{Host: config.GitHubHost, Owner: "acme", Name: "fleet"}

	t.Run("a token is kept until it nears its end", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			minted := 0
			i, err := github.FindInstallation(t.Context(), inProcess(func(w http.ResponseWriter, r *http.Request) {
				a := answer{status: 404}
				switch r.URL.String() {
				case "https://api.github.com/orgs/acme/installation":
					a = answer{200, `{"id":5}`, ""}
				case "https://api.github.com/app/installations/5/access_tokens":
					minted++
					a = answer{201, fmt.Sprintf(`{"token":"t%d","expires_at":%q,"permissions":{"repository_hooks":"write"}}`, minted, time.Now().Add(time.Hour).Format(time.RFC3339)), ""}
				}
				a.ServeHTTP(w, r)
			}), app, repo)
			if err != nil || i.ID != 5 || i.APIURL != "" || i.Permissions != (forge.Permissions{Webhooks: "write"}) {
				t.Fatalf("got %+v, %v", i, err)
			}
			for _, want := range []string{"t1", "t2", "t2", "t3"} {
				time.Sleep(29*time.Minute + 45*time.Second)
				if got, err := i.Token(t.Context()); err != nil || got.Reveal() != want {
					t.Errorf("got %s, %v, want %s", got.Reveal(), err, want)
				}
			}
		})
	})
	t.Run("the JWT stays with its host", func(t *testing.T) {
		_, err := github.FindInstallation(t.Context(), inProcess(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Host != "other.example" {
				http.Redirect(w, r, "https://other.example", http.StatusTemporaryRedirect)
				return
			}
			answer{401, fmt.Sprintf(`{"message":"got [%s]"}`, r.Header.Get("Authorization")), ""}.ServeHTTP(w, r)
		}), app, repo)
		if fmt.Sprint(err) != "Unauthorized: got []" {
			t.Error(err)
		}
	})
	t.Run("an ID that no App has", func(t *testing.T) {
		if _, err := github.FindInstallation(t.Context(), inProcess(answer{404, `{"message":"Integration not found"}`, ""}.ServeHTTP), app, repo); !errors.Is(err, forge.ErrBadToken) {
			t.Error(err)
		}
	})
	t.Run("a bad key", func(t *testing.T) {
		for _, key := range []secret.Value{"", "hunter2", app.Key[:900], "-----BEGIN RSA PRIVATE KEY-----\naHVudGVyMg==\n-----END RSA PRIVATE KEY-----\n"} {
			if _, err := github.FindInstallation(t.Context(), inProcess(http.NotFound), forge.App{ID: 1, Key: key}, repo); fmt.Sprint(err) != forge.ErrBadAppKey.Error() {
				t.Error(err)
			}
		}
	})
}

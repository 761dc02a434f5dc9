package release

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestLatestIsWhereTheReleasePageRedirects(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/flux/latest", http.RedirectHandler("/flux/tag/v2.10.1", http.StatusFound))
	mux.Handle("/login/latest", http.RedirectHandler("/sign-in", http.StatusFound))
	server := httptest.NewServer(mux)
	defer server.Close()
	for want, from := range map[string]config.Release{
		"v2.10.1":                   {Manifests: server.URL + "/flux"},
		"does not redirect":         {Manifests: server.URL + "/login"},
		"a local archive or folder": {Manifests: t.TempDir()},
		"a flux CLI installs only":  {FluxBinary: "flux"},
	} {
		from.Version = "latest"
		got, err := Source{Release: from, HTTP: server.Client()}.Named(t.Context())
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

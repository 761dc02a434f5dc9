package step

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// answeredWith returns a run whose Git host gives one answer to everything.
func answeredWith(t *testing.T, status int) *Run {
	t.Helper()
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
	}))
	t.Cleanup(host.Close)
	r := &Run{}
	r.Provider = config.GitHub.Spec()
	repo := config.Repo{Host: host.Listener.Addr().String(), Owner: "acme", Name: "fleet"}
	r.Forge = github.Connect(host.Client(), repo, forge.Fixed(""))
	return r
}

func TestAServerErrorIsNotBlamedOnTheToken(t *testing.T) {
	addKey := AddKey(creds.Plan{Register: &forge.Key{}}, false, false)
	for _, s := range []Step{addKey, CreateRepository(config.Repo{}, false, config.Private), AddWebhook(forge.Hook{})} {
		text := s.Do(t.Context(), answeredWith(t, http.StatusInternalServerError)).Error()
		if !strings.Contains(text, "the Git host failed") || !strings.Contains(text, "try again") ||
			strings.Contains(text, "read and write") {
			t.Errorf("%s: got %s", s.Done, text)
		}
	}
	err := addKey.Do(t.Context(), answeredWith(t, http.StatusForbidden))
	if _, refused := errors.AsType[*finding.Refusal](err); !refused {
		t.Errorf("a missing permission: got %v", err)
	}
}

package observe

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/cobra"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// internet answers in place of every host, with no connection. It records which token each host is sent.
// A host's name contains that of its provider, and each token is the name of its environment variable.
type internet struct {
	mu   sync.Mutex
	sent []string
}

func (n *internet) RoundTrip(r *http.Request) (*http.Response, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, password, basic := r.BasicAuth(); basic {
		token = password
	}
	if token != "" {
		n.mu.Lock()
		n.sent = append(n.sent, token+" to "+strings.TrimPrefix(r.URL.Host, "api."))
		n.mu.Unlock()
	}
	w, status, body := httptest.NewRecorder(), http.StatusNotFound, ""
	switch host := r.URL.Host; {
	case strings.Contains(host, "github"):
		w.Header().Set("X-GitHub-Request-Id", "1")
	case strings.Contains(host, "gitlab") && r.URL.Path == "/api/v4/version":
		status, body = http.StatusUnauthorized, `{"message":"401 Unauthorized"}`
	case strings.Contains(host, "gitea") && r.URL.Path == "/api/v1/version":
		status, body = http.StatusOK, `{"version":"1.25.5"}`
	case strings.Contains(host, "broken"):
		status = http.StatusBadGateway
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
	response := w.Result()
	response.Request = r
	return response, nil
}

// tokensSent reads a repository for a user who has every provider's token. Words are flags, or NAME=value.
// The cluster syncs from clusterURL, if that is not empty.
func tokensSent(t *testing.T, file, words, clusterURL string) (sent string, o *Observer, err error) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for _, option := range config.Options() {
		t.Setenv(option.Variable(), "")
	}
	for _, spec := range config.Providers() {
		for _, name := range slices.Concat(spec.HostVariables, spec.TokenVariables) {
			t.Setenv(name, "")
		}
	}
	for _, name := range []string{"GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN", "GIT_PASSWORD"} {
		t.Setenv(name, name)
	}
	cmd := &cobra.Command{}
	config.AddFlags(cmd, "Target", "Host", "Credential")
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		flag, isFlag := strings.CutPrefix(name, "--")
		if !isFlag {
			t.Setenv(name, value)
		} else if err := cmd.Flags().Set(flag, value); err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(dir, "f.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path, cmd.Flags())
	if err != nil {
		return "", nil, err
	}

	network := &internet{}
	o = &Observer{State: &state.State{}, cfg: cfg}
	o.HTTP, o.Clients.HostRetry = &http.Client{Transport: network}, &hostretry.Policy{}
	o.Clients.Progress = func(finding.Event) {}
	if clusterURL != "" {
		o.State.Install.Source = &sourcev1.GitRepository{Spec: sourcev1.GitRepositorySpec{URL: clusterURL}}
		o.State.Install.Source.Kind = sourcev1.GitRepositoryKind
	}
	request := Request{Config: cfg}
	err = o.chooseProvider(t.Context(), request)
	if err == nil {
		o.State.Target = resolveTarget(request, &o.State.Install)
		err = o.readRepository(t.Context())
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(network.sent))), ", "), o, err
}

func TestNoTokenReachesTheHostOfAnotherProvider(t *testing.T) {
	own := map[string]string{
		"github.com": "GITHUB_TOKEN", "github.test": "GITHUB_TOKEN", "gitlab.com": "GITLAB_TOKEN",
		"gitlab.test": "GITLAB_TOKEN", "gitea.com": "GITEA_TOKEN", "gitea.test": "GITEA_TOKEN",
	}
	for host, token := range own {
		url := "https://" + host + "/acme/fleet.git"
		for _, way := range []struct {
			file, words, cluster string
			byUser               bool
		}{
			{"", "", url, false},
			{"", "", "ssh://git@" + host + "/acme/fleet", false},
			{"repo: " + url, "", "", false},
			{"repo: acme/fleet\nhostname: " + host, "", "", false},
			{"", "GITLAB_HOST=gitlab.other.test GITHUB_SERVER_URL=https://github.other.test", url, false},
			{"", "--hostname=" + host, url, true},
			{"repo: acme/fleet", "FLUXSTRAP_HOSTNAME=" + host, "", true},
			{"", "--repo=" + url, "", true},
		} {
			for _, stated := range []string{"", "github", "gitlab", "gitea", "forgejo"} {
				file := way.file
				if stated != "" {
					file += "\nprovider: " + stated
				}
				sent, _, _ := tokensSent(t, file, way.words, way.cluster)
				mayGetItsOwn := way.byUser || host == config.GitHubHost
				if sent != "" && (sent != token+" to "+host || !mayGetItsOwn) {
					t.Errorf("file %q, %s, cluster %q: sent %s", file, way.words, way.cluster, sent)
				}
			}
		}
	}
}

func TestTheProviderFollowsFromTheHostThatTheUserSpecifies(t *testing.T) {
	const nested, gitLab = "ssh://git@gitlab.test:2222/acme/eu/fleet", "GITLAB_TOKEN to gitlab.test"
	const gitHub = "GITHUB_TOKEN to github.com"
	for _, tt := range []struct{ file, words, cluster, sent, result string }{
		{"", "--hostname=gitlab.test", nested, gitLab, "acme/eu/fleet"},
		{"", "GITLAB_HOST=gitlab.test", nested, gitLab, "acme/eu/fleet"},
		{"", "CI_SERVER_URL=https://gitlab.test:8443", nested, gitLab + ":8443", "acme/eu/fleet"},
		{"", "--hostname=gitea.test", "ssh://git@gitea.test/a/b", "GITEA_TOKEN to gitea.test", "a/b"},
		{"", "--hostname=github.test", "ssh://git@github.test/a/b", "GITHUB_TOKEN to github.test", "a/b"},
		{"", "--hostname=plain.test", "https://plain.test/a/b/_git/c", "GIT_PASSWORD to plain.test", "a/b/_git/c"},
		{"", "--repo=https://gitlab.test/acme/infra/security", "", gitLab, "acme/infra/security"},
		{"", "--repo=https://gitlab.com/a/b/c/-/tree/main", "", "GITLAB_TOKEN to gitlab.com", "a/b/c"},
		{"", "--provider=gitlab --owner=j.doe/eu --repository=b", "", "GITLAB_TOKEN to gitlab.com", "j.doe/eu/b"},
		{"", "--provider=gitea --owner=a --repository=b", "", "GITEA_TOKEN to gitea.com", "a/b"},
		{"provider: gitlab\nrepo: a/b", "GITLAB_HOST=gitlab.test", "", gitLab, "a/b"},

		// A name with no host stays on GitHub, also in a GitLab job.
		{"", "GITLAB_HOST=gitlab.test --repo=a/b", "", gitHub, "a/b"},
		{"", "GITLAB_HOST=gitlab.test --repo=a/b GITHUB_TOKEN=", "", gitLab, "a/b"},
		{"", "GITLAB_HOST=gitlab.test --repo=a/b/c", "", gitLab, "a/b/c"},
		{"", "GITLAB_HOST=gitlab.test --repo=a/b", "ssh://git@gitlab.test/a/b", gitLab, "a/b"},
		{"", "--repo=a/b", "ssh://git@gitlab.com/a/b", gitHub, "a/b"},

		{"", "", nested, "", state.ErrUntrustedHost.Error()},
		{"", "--ssh-hostname=gitlab.test:2222", nested, "", state.ErrUntrustedHost.Error()},
		{"", "", "https://plain.test/a", "", state.ErrUntrustedHost.Error()},
		{"", "--hostname=broken.test --repo=a/b", "", "", "Bad Gateway"},
		{"", "--hostname=plain.test --repo=a/b", "", "", "--url"},
		{"", "--hostname=github.test --repo=a/b/c", "", "", "is not owner/name"},
		{"", "--hostname=gitea.test --repo=a/b --auth=deploy-token", "", "", "needs an API for deploy tokens"},
		{"provider: gitea", "--hostname=gitlab.test", "ssh://git@gitlab.test/a/b", "", "is a GitLab host, not Gitea"},
		{"", "--provider=gitlab --repo=https://github.com/a/b", "", "", "is a GitHub host, not GitLab"},
		{"", "--hostname=plain.test", "http://plain.test/a", "", state.ErrUnencrypted.Error()},
	} {
		sent, o, err := tokensSent(t, tt.file, tt.words, tt.cluster)
		result := fmt.Sprint(err)
		if err == nil {
			result = fmt.Sprint(o.State.Target.Repo, " ", o.State.Repo.Head.Err)
		}
		if sent != tt.sent || !strings.Contains(result, tt.result) {
			t.Errorf("%+v: sent %q, with the result %s", tt, sent, result)
		}
	}
}

package forge_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// An exchange is a request that a test expects, as "METHOD path" below the repository, and its answer.
type exchange struct {
	request  string
	contains []string
	answer   answer
}

// expectRequests returns a handler that fails the test unless exactly these requests arrive, in this order.
func expectRequests(t *testing.T, exchanges ...exchange) http.HandlerFunc {
	t.Helper()
	var mu sync.Mutex
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		if len(exchanges) > 0 {
			t.Errorf("the request %s was not sent", exchanges[0].request)
		}
	})
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, path, _ := strings.Cut(r.URL.Path, "/repos/acme/fleet/")
		if len(exchanges) == 0 || exchanges[0].request != r.Method+" "+path {
			t.Errorf("the request %s %s was not expected", r.Method, r.URL)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		body, _ := io.ReadAll(r.Body)
		for _, want := range exchanges[0].contains {
			if !strings.Contains(string(body), want) {
				t.Errorf("%s: %s does not contain %s", exchanges[0].request, body, want)
			}
		}
		exchanges[0].answer.ServeHTTP(w, r)
		exchanges = exchanges[1:]
	}
}

var (
	answerDeleted   = answer{status: 204}
	answerNotFound  = answer{404, `{"message":"Not Found"}`, ""}
	answerForbidden = answer{403, `{"message":"no"}`, ""}
)

// onEachHost runs a test against GitHub and against Gitea, with the same expected requests.
func onEachHost(t *testing.T, exchanges []exchange, test func(t *testing.T, host forge.API)) {
	t.Helper()
	t.Run("GitHub", func(t *testing.T) { test(t, serve(t, expectRequests(t, exchanges...))) })
	t.Run("Gitea", func(t *testing.T) { test(t, serveGitea(t, expectRequests(t, exchanges...))) })
}

func replaceHook(t *testing.T, host forge.API) error {
	t.Helper()
	hook := forge.Hook{URL: "https://flux.test/hook", Secret: "hunter2"}
	if err := host.AddHook(t.Context(), hook); err != nil {
		return err
	}
	return host.DeleteHook(t.Context(), forge.Hook{ID: 1})
}

func TestAddingAndDeletingAWebhookCanBeRepeated(t *testing.T) {
	settings := []string{`"content_type":"json"`, `"secret":"hunter2"`, `"events":["push"]`, `"active":true`}
	const sameURL = `"config":{"url":"https://flux.test/hook"}`
	for name, host := range map[string]forge.API{
		"GitHub": serve(t, expectRequests(t,
			exchange{"POST hooks", settings, answer{201, `{"id":4}`, ""}},
			exchange{"DELETE hooks/1", nil, answerDeleted})),
		"GitHub, when an earlier try did both": serve(t, expectRequests(t,
			exchange{"POST hooks", settings, answer{422, `{"errors":[{"message":"Hook already exists"}]}`, ""}},
			exchange{"DELETE hooks/1", nil, answerNotFound})),
		"Gitea, when an earlier try left a copy": serveGitea(t, expectRequests(t,
			exchange{"POST hooks", settings, answer{201, `{"id":4}`, ""}},
			exchange{"GET hooks", nil, answer{
				200, `[{"id":2},{"id":3,` + sameURL + `},{"id":4,` + sameURL + `}]`,
				"X-Total-Count: 3",
			}},
			exchange{"DELETE hooks/3", nil, answerDeleted},
			exchange{"DELETE hooks/1", nil, answerDeleted})),
	} {
		if err := replaceHook(t, host); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARefusedWebhookIsAnError(t *testing.T) {
	onEachHost(t, []exchange{{"POST hooks", nil, answerForbidden}}, func(t *testing.T, host forge.API) {
		if err := host.AddHook(t.Context(), forge.Hook{}); !errors.Is(err, forge.ErrForbidden) {
			t.Errorf("got %v", err)
		}
	})
}

func TestDeletingAKeyFailsOnlyIfTheKeyMayRemain(t *testing.T) {
	for reply, want := range map[answer]error{answerDeleted: nil, answerNotFound: nil, answerForbidden: forge.ErrForbidden} {
		onEachHost(t, []exchange{{"DELETE keys/7", nil, reply}}, func(t *testing.T, host forge.API) {
			if err := host.DeleteKey(t.Context(), forge.Key{ID: 7}); !errors.Is(err, want) {
				t.Errorf("status %d: got %v, want %v", reply.status, err, want)
			}
		})
	}
}

func TestGiteaGetsAnotherTitleForAKeyThatReplacesOne(t *testing.T) {
	host := serveGitea(t, expectRequests(t,
		exchange{"POST keys", []string{`"title":"flux"`}, answer{422, `{"message":"Key title has been used"}`, ""}},
		exchange{"POST keys", []string{`"title":"flux public"`, `"read_only":true`}, answer{201, `{"id":7}`, ""}},
		exchange{"GET keys", nil, answer{
			200, `[{"id":7,"title":"flux public","key":"public","read_only":true}]`,
			"X-Total-Count: 1",
		}}))
	added, err := host.AddKey(t.Context(), forge.Key{Title: "flux", Public: "public", ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	listed, err := host.Keys(t.Context())
	if err != nil || len(listed) != 1 || listed[0] != added {
		t.Errorf("added %+v, but listed %+v, %v", added, listed, err)
	}
}

func TestAPullRequestThatIsOpenAlreadyIsUpdated(t *testing.T) {
	const open = `{"number":5,"state":"open",` +
		`"head":{"ref":"ours","label":"ours"},"base":{"ref":"main","label":"main"}}`
	onEachHost(t, []exchange{
		{"POST pulls", nil, answer{409, `{"message":"A pull request already exists"}`, ""}},
		{"GET pulls", nil, answer{200, "[" + open + "]", "X-Total-Count: 1"}},
		{"PATCH pulls/5", []string{`"title":"Install Flux"`, `"body":"The plan"`}, answer{200, open, ""}},
		{"GET pulls/5", nil, answer{200, `{"number":5,"state":"closed","merged":true}`, ""}},
	}, func(t *testing.T, host forge.API) {
		request := forge.PullRequest{Title: "Install Flux", Body: "The plan", Head: "ours", Base: "main"}
		got, err := host.Propose(t.Context(), request)
		if err != nil || got.Number != 5 || !got.Open {
			t.Errorf("got %+v, %v", got, err)
		}
		got, err = host.PullRequest(t.Context(), 5)
		if err != nil || got.Open || !got.Merged {
			t.Errorf("after the merge: got %+v, %v", got, err)
		}
	})
}

func TestDeployKeysCountAsDisabledOnlyIfGitHubSaysSo(t *testing.T) {
	for reply, want := range map[answer]bool{
		{200, `{"deploy_keys_enabled_for_repositories":false}`, ""}: true,
		{200, `{"deploy_keys_enabled_for_repositories":true}`, ""}:  false,
		{200, `{}`, ""}: false,
		answerForbidden: false,
	} {
		if got := serve(t, reply.ServeHTTP).KeysDisabled(t.Context()); got != want {
			t.Errorf("%v: got %t", reply, got)
		}
	}
}

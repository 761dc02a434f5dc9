package forge_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitlab"
)

func serveGitLab(t *testing.T, handler http.HandlerFunc) forge.API {
	t.Helper()
	client, repo := listen(t, handler)
	return gitlab.Connect(client, repo, forge.Fixed("token"))
}

func TestClassifyGitLab(t *testing.T) {
	for _, tt := range []struct {
		answer  answer
		kind    error
		message string
	}{
		{answer{401, `{"message":"401 Unauthorized"}`, ""}, forge.ErrBadToken, "Unauthorized"},
		{
			answer{401, `{"error":"invalid_token","error_description":"Token is expired."}`, ""},
			forge.ErrBadToken, "Unauthorized: invalid_token: Token is expired.",
		},
		{
			answer{403, `{"error":"insufficient_scope","scope":"api read_api"}`, ""},
			forge.ErrForbidden, "Forbidden: insufficient_scope: the token needs one of the scopes api read_api",
		},
		{answer{403, "<html>a whole page</html>", ""}, forge.ErrForbidden, "Forbidden"},
		{answer{404, `{"message":"404 Project Not Found"}`, ""}, forge.ErrNotFound, "Not Found"},
		{
			answer{400, `{"message":{"path":["has already been taken"],"name":["is odd","is long"]}}`, ""},
			forge.ErrExists, "Bad Request: name is odd; is long; path has already been taken",
		},
		{
			answer{400, `{"message":{"deploy_key":{"fingerprint_sha256":["has already been taken"]}}}`, ""},
			forge.ErrKeyInUse, "Bad Request: deploy_key fingerprint_sha256 has already been taken",
		},
		{answer{409, `{"message":["Another is open"]}`, ""}, forge.ErrExists, "Conflict: Another is open"},
	} {
		_, err := serveGitLab(t, tt.answer.ServeHTTP).Repository(t.Context())
		if !errors.Is(err, tt.kind) || err.Error() != tt.message {
			t.Errorf("%v: got %#v", tt.answer, err)
		}
	}
	_, err := serveGitLab(t, answer{429, "Retry later", "Retry-After: 86400"}.ServeHTTP).Repository(t.Context())
	if !errors.Is(err, forge.ErrRateLimited) {
		t.Errorf("a rate limit of a day: got %v", err)
	}
}

// The lab has no forks, and no lists this long.
func TestFindMergeRequestSkipsForksAndReadsEveryPage(t *testing.T) {
	const request = `[{"iid":%d,"state":"opened","source_project_id":%d,"target_project_id":7}]`
	host := serveGitLab(t, func(w http.ResponseWriter, r *http.Request) {
		map[string]answer{
			"":  {200, fmt.Sprintf(request, 1, 8), "X-Next-Page: 2"},
			"2": {200, fmt.Sprintf(request, 2, 7), ""},
		}[r.URL.Query().Get("page")].ServeHTTP(w, r)
	})
	if got, err := host.FindPullRequest(t.Context(), "flux", "main"); err != nil || got == nil || got.Number != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
}

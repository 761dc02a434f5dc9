package forge_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitea"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
)

// The lab has no forks, and no lists this long.
func TestFindPullRequestSkipsForksAndReadsEveryPage(t *testing.T) {
	pull := func(number int, head, base string, from int) string {
		const side = `{"ref":%[1]q,"label":%[1]q,"repo_id":%[2]d,"repo":{"id":%[2]d}}`
		return fmt.Sprintf(`{"number":%d,"state":"open","head":%s,"base":%s}`, number, fmt.Sprintf(side, head, from), fmt.Sprintf(side, base, 7))
	}
	const more = "X-Total-Count: 5\nLink: </pulls?page=2>; rel=\"next\""
	client, repo := listen(t, func(w http.ResponseWriter, r *http.Request) {
		map[string]answer{
			"1": {200, "[" + pull(1, "flux", "main", 8) + "," + pull(2, "other", "main", 7) + "," + pull(3, "flux", "dev", 7) + "]", more},
			"2": {200, "[" + pull(4, "theirs", "main", 8) + "," + pull(5, "flux", "main", 7) + "]", "X-Total-Count: 5"},
		}[r.URL.Query().Get("page")].ServeHTTP(w, r)
	})
	for _, f := range []forge.API{github.Connect(client, repo, forge.Fixed("")), gitea.Connect(client, repo, forge.Fixed(""))} {
		if got, err := f.FindPullRequest(t.Context(), "flux", "main"); err != nil || got == nil || got.Number != 5 {
			t.Errorf("%T: got %+v, %v", f.Settings, got, err)
		}
		if got, err := f.FindPullRequest(t.Context(), "theirs", "main"); err != nil || got != nil {
			t.Errorf("%T: got a fork's: %+v, %v", f.Settings, got, err)
		}
	}
}

func TestARequestThatExistsButIsNotListedIsAnError(t *testing.T) {
	g, _ := inTurn(t, answer{422, `{"errors":[{"message":"A pull request already exists for acme:flux."}]}`, ""}, answer{200, "[]", ""})
	if got, err := g.Propose(t.Context(), forge.PullRequest{Head: "flux", Base: "main"}); !errors.Is(err, forge.ErrExists) {
		t.Errorf("got %+v, %v", got, err)
	}
}

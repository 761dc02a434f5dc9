package githost

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"

	"code.gitea.io/sdk/gitea"
)

const giteaAPIPath = "/api/v1"

// giteaAPI serves Gitea's own API. The front decides on access, by the lab's tokens; the answers are Gitea's.
func (h *Host) giteaAPI() http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]endpoint{
		"/":                      func(*call) error { return notFound() },
		"GET /version":           func(c *call) error { return c.relay(c.r.URL.Path, nil) },
		"GET /user":              getUser,
		"POST /user/repos":       createGiteaRepo,
		"POST /orgs/{org}/repos": createGiteaRepo,
		"GET /orgs/{org}/teams":  listGiteaTeams,

		"PUT /teams/{team}/repos/{owner}/{repo}": onGiteaRepo,
		"/repos/{owner}/{repo}":                  onGiteaRepo,
		"/repos/{owner}/{repo}/{part}":           onGiteaRepo,
		"/repos/{owner}/{repo}/{part}/{rest...}": onGiteaRepo,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			who, valid := h.identify(r)
			c := &call{caller: who, host: h, w: w, r: r}
			if !valid {
				c.fail(refuse(http.StatusUnauthorized, "invalid username, password or token"))
			} else if err := serve(c); err != nil {
				c.fail(err)
			}
		})
	}
	return mux
}

// relay passes on Gitea's answer. If that is a success, then onRepo first gets the repository that it holds.
func (c *call) relay(path string, onRepo func(*gitea.Repository) error) error {
	answer := httptest.NewRecorder()
	c.r.Header.Del("Accept-Encoding")
	// A change is followed to its end, so that the front's picture of Gitea stays true.
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.r.Context()))
	defer cancel()
	c.host.gitea.forward(giteaAPIPath+path).ServeHTTP(answer, c.r.WithContext(ctx))
	if onRepo != nil && answer.Code < http.StatusMultipleChoices {
		var repo gitea.Repository
		if err := json.Unmarshal(answer.Body.Bytes(), &repo); err != nil {
			return err
		}
		if err := onRepo(&repo); err != nil {
			return err
		}
	}
	maps.Copy(c.w.Header(), answer.Header())
	c.w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(c.w) // It fails only if the client has gone.
	return nil
}

// giteaNeed returns the permission that a call on a repository takes.
func giteaNeed(r *http.Request) permission {
	access := Read
	if isWrite(r) {
		access = Write
	}
	switch part := r.PathValue("part"); {
	case part == "" && access == Read:
		return permission{metadata, Read}
	case part == "", part == "keys", part == "branch_protections", part == "teams":
		return permission{administration, access}
	case part == "hooks":
		return permission{webhooks, access}
	case part == "pulls":
		return permission{pullRequests, access}
	default:
		return permission{contents, access}
	}
}

func onGiteaRepo(c *call) error {
	repo, _ := c.findRepo()
	if repo == nil || c.host.authorize(c.caller, repo.snapshot(), permission{metadata, Read}) != nil {
		return notFound()
	}
	need := giteaNeed(c.r)
	switch refused := c.host.authorize(c.caller, repo.snapshot(), need); {
	case refused != nil && c.token == "":
		return refuse(http.StatusUnauthorized, "token is required")
	case refused != nil:
		return refuse(http.StatusForbidden, "the token or its user lacks "+need.String())
	}
	if err := repo.announce(c.r.Context()); err != nil {
		return err
	}
	if c.r.Method == http.MethodPatch && c.r.PathValue("part") == "" {
		return c.relay(c.r.URL.Path, func(edited *gitea.Repository) error { repo.mirror(edited); return nil })
	}
	return c.relay(c.r.URL.Path, nil)
}

func createGiteaRepo(c *call) error {
	personal, owner := c.r.PathValue("org") == "", c.host.Org
	if personal {
		owner = c.host.User
	}
	if err := c.mayCreate(RepoOptions{Personal: personal}); err != nil {
		return err
	}
	c.host.changes.Lock()
	defer c.host.changes.Unlock()
	if err := c.host.ensureOwner(c.r.Context(), owner); err != nil {
		return err
	}
	return c.relay("/orgs/"+owner+"/repos", func(created *gitea.Repository) error {
		_, err := c.host.adopt(created)
		return err
	})
}

func listGiteaTeams(c *call) error {
	if !strings.EqualFold(c.r.PathValue("org"), c.host.Org) || c.Outsider {
		return notFound()
	}
	return c.relay(c.r.URL.Path, nil)
}

// NewGiteaTeam makes a team of Org with that access to code. Only Gitea's API knows of it.
func (h *Host) NewGiteaTeam(ctx context.Context, name string, access Access) error {
	h.changes.Lock()
	defer h.changes.Unlock()
	if err := h.ensureOwner(ctx, h.Org); err != nil {
		return err
	}
	return h.gitea.call(ctx, "create team "+name, func(api *gitea.Client) error {
		_, _, err := api.CreateTeam(h.Org, gitea.CreateTeamOption{
			Name: name, Permission: gitea.AccessMode(access.String()),
			UnitsMap: map[string]string{string(gitea.RepoUnitCode): access.String()},
		})
		return err
	})
}

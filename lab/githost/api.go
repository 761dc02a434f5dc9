package githost

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

const apiPath = "/api/v3"

// call is one request to the API.
type call struct {
	caller
	host *Host
	w    http.ResponseWriter
	r    *http.Request
	// repo is set on the routes of a repository.
	repo *Repo
}

// endpoint answers a call, or returns an error for handle to answer with.
type endpoint func(*call) error

func (h *Host) api() http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]endpoint{
		"/":                      func(*call) error { return notFound() },
		"GET /meta":              getMeta,
		"GET /user":              getUser,
		"GET /users/{login}":     getAccount,
		"GET /orgs/{org}":        getOrg,
		"POST /user/repos":       createRepo,
		"POST /orgs/{org}/repos": createRepo,

		"GET /orgs/{org}/teams/{team}/repos/{owner}/{repo}": onRepo(permission{metadata, Read}, getTeamGrant),
		"PUT /orgs/{org}/teams/{team}/repos/{owner}/{repo}": onRepo(permission{administration, Write}, putTeamGrant),
	} {
		mux.Handle(pattern, h.handle(serve))
	}
	mux.Handle("GET /repos/{owner}/{repo}/installation", h.asApp(getRepoInstallation))
	mux.Handle("GET /orgs/{org}/installation", h.asApp(getOwnerInstallation))
	mux.Handle("GET /users/{login}/installation", h.asApp(getOwnerInstallation))
	mux.Handle("POST /app/installations/{installation}/access_tokens", h.asApp(createAccessToken))
	for _, route := range []struct {
		method, path string
		need         permission
		serve        endpoint
	}{
		{http.MethodGet, "", permission{metadata, Read}, getRepo},
		{http.MethodPatch, "", permission{administration, Write}, editRepo},
		{http.MethodGet, "/keys", permission{administration, Read}, listKeys},
		{http.MethodPost, "/keys", permission{administration, Write}, createKey},
		{http.MethodGet, "/keys/{key}", permission{administration, Read}, getKey},
		{http.MethodDelete, "/keys/{key}", permission{administration, Write}, deleteKey},
		{http.MethodGet, "/hooks", permission{webhooks, Read}, listHooks},
		{http.MethodPost, "/hooks", permission{webhooks, Write}, createHook},
		{http.MethodDelete, "/hooks/{hook}", permission{webhooks, Write}, deleteHook},
		{http.MethodPost, "/statuses/{sha}", permission{contents, Write}, createStatus},
		{http.MethodGet, "/commits/{sha}/statuses", permission{contents, Read}, listStatuses},
		{http.MethodGet, "/commits/{sha}/status", permission{contents, Read}, getCombinedStatus},
		{http.MethodGet, "/pulls", permission{pullRequests, Read}, listPulls},
		{http.MethodPost, "/pulls", permission{pullRequests, Write}, createPull},
		{http.MethodGet, "/pulls/{pull}", permission{pullRequests, Read}, getPull},
		{http.MethodPatch, "/pulls/{pull}", permission{pullRequests, Write}, editPull},
		{http.MethodGet, "/branches", permission{contents, Read}, listBranches},
		{http.MethodGet, "/branches/{branch...}", permission{contents, Read}, getBranch},
		{http.MethodGet, "/branches/{branch}/protection", permission{administration, Read}, getProtection},
		{http.MethodGet, "/rules/branches/{branch...}", permission{metadata, Read}, listRules},
		{http.MethodGet, "/rulesets/{ruleset}", permission{metadata, Read}, getRuleset},
	} {
		for _, base := range []string{"/repos/{owner}/{repo}", "/repositories/{id}"} {
			mux.Handle(route.method+" "+base+route.path, h.handle(onRepo(route.need, route.serve)))
		}
	}
	return mux
}

// handle checks the token, sends the headers that describe it, and turns an error into an answer.
func (h *Host) handle(serve endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, valid := h.identify(r)
		c := &call{caller: who, host: h, w: w, r: r}
		if !valid {
			c.fail(refuse(http.StatusUnauthorized, "Bad credentials"))
			return
		}
		if c.token != "" && c.scoped() {
			w.Header().Set("X-OAuth-Scopes", strings.Join(c.Scopes, ", "))
		}
		if !c.Expires.IsZero() {
			w.Header().Set("GitHub-Authentication-Token-Expiration", c.Expires.UTC().Format("2006-01-02 15:04:05 MST"))
		}
		if err := serve(c); err != nil {
			c.fail(err)
		}
	})
}

// onRepo finds the call's repository and checks the caller's right to it before it serves.
func onRepo(need permission, serve endpoint) endpoint {
	return func(c *call) error {
		c.accepts(need)
		var moved bool
		if c.repo, moved = c.findRepo(); c.repo == nil {
			return notFound()
		}
		state := c.repo.snapshot()
		if refused := c.host.authorize(c.caller, state, need); refused != nil {
			return refused
		}
		if rest, ok := strings.CutPrefix(c.r.URL.RequestURI(),
			"/repos/"+c.r.PathValue("owner")+"/"+c.r.PathValue("repo")); moved && ok {
			return c.redirect(fmt.Sprintf("/repositories/%d%s", c.repo.id, rest))
		}
		// An edit may be the one that ends the archiving, so editRepo decides for itself.
		if state.archived && need.access == Write && (c.r.Method != http.MethodPatch || need.name != administration) {
			return readOnly()
		}
		return serve(c)
	}
}

func (c *call) accepts(need permission) {
	if c.scoped() {
		c.w.Header().Set("X-Accepted-OAuth-Scopes", "repo")
	} else {
		c.w.Header().Set("X-Accepted-GitHub-Permissions", need.String())
	}
}

func (c *call) findRepo() (repo *Repo, moved bool) {
	for _, repo := range c.host.allRepos() {
		if strconv.FormatInt(repo.id, 10) == c.r.PathValue("id") {
			return repo, false
		}
	}
	return c.host.find(c.r.PathValue("owner"), c.r.PathValue("repo"))
}

// url returns the address of a path of the API, under the name by which the client knows the host.
func (c *call) url(path string) string { return "https://" + c.r.Host + apiPath + path }

func (c *call) redirect(path string) error {
	c.w.Header().Set("Location", c.url(path))
	code := http.StatusTemporaryRedirect
	if c.r.Method == http.MethodGet {
		code = http.StatusMovedPermanently
	}
	return refuse(code, "Moved Permanently")
}

func (c *call) fail(err error) {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		refused = refuse(http.StatusInternalServerError, err.Error())
	}
	if refused.sso != "" {
		c.w.Header().Set("X-GitHub-SSO", refused.sso)
	}
	refused.Status, refused.Documentation = strconv.Itoa(refused.code), "https://docs.github.com/rest"
	c.send(refused.code, refused)
}

func (c *call) send(code int, body any) {
	c.w.Header().Set("Content-Type", "application/json; charset=utf-8")
	c.w.WriteHeader(code)
	_ = json.NewEncoder(c.w).Encode(body) // It fails only if the client has gone.
}

func (c *call) decode(body any) error {
	if err := json.NewDecoder(c.r.Body).Decode(body); err != nil {
		return refuse(http.StatusBadRequest, "Problems parsing JSON")
	}
	return nil
}

// sendPage sends the page of items that the call asks for, with a Link header if more follow.
func sendPage[T any](c *call, items []T) {
	query := c.r.URL.Query()
	number := func(name string, fallback int) int {
		if n, err := strconv.Atoi(query.Get(name)); err == nil && n > 0 {
			return n
		}
		return fallback
	}
	size := min(number("per_page", 30), 100)
	last := (len(items) + size - 1) / size
	page := min(number("page", 1), last+1)
	if page < last {
		link := func(page int, relation string) string {
			query.Set("page", strconv.Itoa(page))
			return fmt.Sprintf("<%s?%s>; rel=%q", c.url(c.r.URL.EscapedPath()), query.Encode(), relation)
		}
		c.w.Header().Set("Link", link(page+1, "next")+", "+link(last, "last"))
	}
	c.send(http.StatusOK, append([]T{}, items[min((page-1)*size, len(items)):min(page*size, len(items))]...))
}

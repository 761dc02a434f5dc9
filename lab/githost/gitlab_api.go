package githost

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const gitLabAPIPath = "/api/v4"

// gitLabCall is one request to GitLab's API.
type gitLabCall struct {
	*GitLab
	GitLabGrant
	w http.ResponseWriter
	r *http.Request
	// repo is set on the routes of a project.
	repo *Repo
}

type gitLabEndpoint func(*gitLabCall) error

// gitLabError is a refusal in GitLab's form. Its Message is a string, a list, or an object of fields and lists.
type gitLabError struct {
	code        int
	Message     any    `json:"message,omitempty"`
	Kind        string `json:"error,omitempty"`
	Description string `json:"error_description,omitempty"`
	Scope       string `json:"scope,omitempty"`
}

func (e *gitLabError) Error() string { return fmt.Sprint(e.code, " ", e.Message, e.Kind) }

func gitLabStatus(code int) error {
	return &gitLabError{code: code, Message: fmt.Sprint(code, " ", http.StatusText(code))}
}

func gitLabInvalid(field, problem string) error {
	return &gitLabError{code: http.StatusBadRequest, Message: map[string][]string{field: {problem}}}
}

func (g *GitLab) api() *http.ServeMux {
	mux := http.NewServeMux()
	for route, serve := range map[string]gitLabEndpoint{
		"GET /version":                     signedIn(getVersion),
		"GET /user":                        signedIn(getCurrentUser),
		"GET /personal_access_tokens/self": signedIn(getOwnToken),
		"GET /groups/{namespace}":          signedIn(getNamespace),
		"GET /namespaces/{namespace}":      signedIn(getNamespace),
		"POST /projects":                   signedIn(createProject),

		"GET /projects/{project}":                                   onProject(0, getProject),
		"PUT /projects/{project}":                                   onProject(Maintainer, editProject),
		"POST /projects/{project}/share":                            onProject(Maintainer, shareProject),
		"DELETE /projects/{project}/share/{id}":                     onProject(Maintainer, unshareProject),
		"GET /projects/{project}/repository/branches/{branch}":      onProject(0, getProjectBranch),
		"GET /projects/{project}/protected_branches":                onProject(Maintainer, listProtectedBranches),
		"GET /projects/{project}/push_rule":                         onProject(Maintainer, getPushRule),
		"GET /projects/{project}/deploy_keys":                       onProject(Maintainer, listDeployKeys),
		"POST /projects/{project}/deploy_keys":                      onProject(Maintainer, createDeployKey),
		"DELETE /projects/{project}/deploy_keys/{id}":               onProject(Maintainer, deleteDeployKey),
		"GET /projects/{project}/deploy_tokens":                     onProject(Maintainer, listDeployTokens),
		"POST /projects/{project}/deploy_tokens":                    onProject(Maintainer, createDeployToken),
		"DELETE /projects/{project}/deploy_tokens/{id}":             onProject(Maintainer, deleteDeployToken),
		"POST /projects/{project}/statuses/{sha}":                   onProject(Developer, createProjectStatus),
		"GET /projects/{project}/repository/commits/{sha}/statuses": onProject(Reporter, listProjectStatuses),
		"GET /projects/{project}/hooks":                             onProject(Maintainer, listProjectHooks),
		"POST /projects/{project}/hooks":                            onProject(Maintainer, createProjectHook),
		"DELETE /projects/{project}/hooks/{id}":                     onProject(Maintainer, deleteProjectHook),
		"GET /projects/{project}/merge_requests":                    onProject(0, listMergeRequests),
		"POST /projects/{project}/merge_requests":                   onProject(Developer, createMergeRequest),
		"GET /projects/{project}/merge_requests/{id}":               onProject(0, getMergeRequest),
		"PUT /projects/{project}/merge_requests/{id}":               onProject(Developer, editMergeRequest),
	} {
		method, path, _ := strings.Cut(route, " ")
		mux.HandleFunc(method+" "+gitLabAPIPath+path, func(w http.ResponseWriter, r *http.Request) {
			c := &gitLabCall{GitLab: g, w: w, r: r}
			err := c.authenticate()
			if err == nil {
				err = serve(c)
			}
			if err != nil {
				c.fail(err)
			}
		})
	}
	return mux
}

// authenticate checks the token and its scopes. With no token, the call's Role stays zero.
func (c *gitLabCall) authenticate() error {
	bearer := strings.TrimPrefix(c.r.Header.Get("Authorization"), "Bearer ")
	token := cmp.Or(c.r.Header.Get("Private-Token"), bearer)
	if token == "" {
		return nil
	}
	grant, valid := c.grant(token)
	if !valid {
		return gitLabStatus(http.StatusUnauthorized)
	}
	c.GitLabGrant = grant
	needed := []string{"api"}
	if c.r.Method == http.MethodGet {
		needed = append(needed, "read_api")
	}
	if !grant.hasScope(needed...) && !strings.HasSuffix(c.r.URL.Path, "/self") {
		return &gitLabError{
			code: http.StatusForbidden, Kind: "insufficient_scope", Scope: strings.Join(needed, " "),
			Description: "The request requires higher privileges than provided by the access token.",
		}
	}
	return nil
}

func signedIn(serve gitLabEndpoint) gitLabEndpoint {
	return func(c *gitLabCall) error {
		if c.Role == 0 {
			return gitLabStatus(http.StatusUnauthorized)
		}
		return serve(c)
	}
}

// onProject finds the call's project, by its ID or its path, and checks the caller's role before it serves.
func onProject(needed GitLabRole, serve gitLabEndpoint) gitLabEndpoint {
	return func(c *gitLabCall) error {
		var moved bool
		c.repo, moved = c.find(inGitea(c.r.PathValue("project")))
		for _, repo := range c.allRepos() {
			if strconv.FormatInt(repo.id, 10) == c.r.PathValue("project") {
				c.repo = repo
			}
		}
		switch {
		case c.repo == nil, c.repo.Private() && c.Role == 0:
			return gitLabStatus(http.StatusNotFound)
		case moved && c.r.Method != http.MethodGet:
			return gitLabStatus(http.StatusMethodNotAllowed)
		case moved:
			segments := strings.Split(c.r.URL.EscapedPath(), "/")
			segments[4] = strconv.FormatInt(c.repo.id, 10)
			c.w.Header().Set("Location", strings.Join(segments, "/")+"?"+c.r.URL.RawQuery)
			return gitLabStatus(http.StatusMovedPermanently)
		case c.Role == 0 && needed > 0:
			return gitLabStatus(http.StatusUnauthorized)
		case c.Role < needed:
			return gitLabStatus(http.StatusForbidden)
		}
		return serve(c)
	}
}

func (c *gitLabCall) fail(err error) {
	refused, ok := errors.AsType[*gitLabError](err)
	if !ok {
		refused = &gitLabError{code: http.StatusInternalServerError, Message: err.Error()}
	}
	_ = c.send(refused.code, refused)
}

// send answers the call. It returns nil, so that an endpoint can end with it.
func (c *gitLabCall) send(code int, body any) error {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("X-Gitlab-Meta", `{"version":"1"}`)
	c.w.WriteHeader(code)
	_ = json.NewEncoder(c.w).Encode(body) // It fails only if the client has gone, or the status allows no body.
	return nil
}

func (c *gitLabCall) decode(body any) error {
	if json.NewDecoder(c.r.Body).Decode(body) != nil {
		return gitLabStatus(http.StatusBadRequest)
	}
	return nil
}

// id returns the number in the route; zero if it is no number.
func (c *gitLabCall) id() int64 {
	id, _ := strconv.ParseInt(c.r.PathValue("id"), 10, 64)
	return id
}

// sendList sends the page that the call asks for. Like gitlab.com, it does not say how many there are.
func sendList[T any](c *gitLabCall, items []T) error {
	size, _ := strconv.Atoi(c.r.FormValue("per_page"))
	page, _ := strconv.Atoi(c.r.FormValue("page"))
	size, page = min(cmp.Or(max(size, 0), 20), 100), max(page, 1)
	if page*size < len(items) {
		c.w.Header().Set("X-Next-Page", strconv.Itoa(page+1))
	}
	return c.send(http.StatusOK, append([]T{}, items[min((page-1)*size, len(items)):min(page*size, len(items))]...))
}

func getVersion(c *gitLabCall) error {
	return c.send(http.StatusOK, struct {
		Version string `json:"version"`
	}{"19.0.0"})
}

func getCurrentUser(c *gitLabCall) error {
	return c.send(http.StatusOK, struct {
		ID       int    `json:"id"`
		Username string `json:"username"`
		Name     string `json:"name"`
		Email    string `json:"email"`
	}{1, c.User, c.User, c.User + "@example.com"})
}

func getOwnToken(c *gitLabCall) error {
	if c.OAuth {
		return gitLabStatus(http.StatusBadRequest)
	}
	token := struct {
		Scopes  []string `json:"scopes"`
		Expires *string  `json:"expires_at"`
	}{Scopes: c.Scopes}
	if !c.Expires.IsZero() {
		token.Expires = new(c.Expires.UTC().Format(time.DateOnly))
	}
	return c.send(http.StatusOK, token)
}

package githost

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/release"
)

// GitLab is a host whose front speaks GitLab's API, and no other. Its projects are repositories of the same Gitea.
// The embedded Host's Token has the scope api, and belongs to a Maintainer.
type GitLab struct {
	*Host
	ssh net.Listener

	// The host's mu guards these.
	access   map[string]GitLabGrant
	groups   []string
	projects map[*Repo]*project
	lastID   int64
}

// project is what GitLab knows of a repository and Gitea does not.
type project struct {
	internal     bool
	deployTokens []DeployToken
	hooks        []GitLabHook
	shares       map[string]GitLabRole
	pushRule     *PushRule
}

// GitLabRole is an access level.
type GitLabRole int

// The roles that the front tells apart.
const (
	Reporter   GitLabRole = 20
	Developer  GitLabRole = 30
	Maintainer GitLabRole = 40
)

// GitLabGrant describes an access token.
type GitLabGrant struct {
	// The scopes that count are api, read_api, read_repository and write_repository.
	Scopes []string
	// Role is that of the token's user in every project.
	Role    GitLabRole
	Expires time.Time
	// OAuth is a token that is not a personal one.
	OAuth bool
}

func (g GitLabGrant) hasScope(scopes ...string) bool {
	return slices.ContainsFunc(g.Scopes, func(scope string) bool { return slices.Contains(scopes, scope) })
}

// PushRule is a project's push rule. The front reports it, and does not enforce it.
type PushRule struct {
	Message         string `json:"commit_message_regex"`
	NegativeMessage string `json:"commit_message_negative_regex"`
	BranchName      string `json:"branch_name_regex"`
	AuthorEmail     string `json:"author_email_regex"`
	MemberCheck     bool   `json:"member_check"`
	CommitterCheck  bool   `json:"commit_committer_check"`
	RejectUnsigned  bool   `json:"reject_unsigned_commits"`
}

// StartGitLab is Start for a GitLab host.
func StartGitLab(gitea *Gitea, releases map[string]release.Release, dir string) (*GitLab, error) {
	h, err := newHost(gitea, releases, dir)
	if err != nil {
		return nil, err
	}
	g := &GitLab{Host: h, access: map[string]GitLabGrant{}, groups: []string{h.Org}, projects: map[*Repo]*project{}}
	h.Token = g.NewAccessToken(GitLabGrant{Scopes: []string{"api"}, Role: Maintainer})
	mux := g.api()
	mux.HandleFunc("/", g.serveGit)
	if err := h.serve(mux); err != nil {
		return nil, err
	}
	if err := g.startSSH(); err != nil {
		h.Close()
		return nil, err
	}
	return g, nil
}

// Close stops the front. It may be called again.
func (g *GitLab) Close() {
	_ = g.ssh.Close() // It fails only if it is closed already.
	g.Host.Close()
}

// NewAccessToken creates an access token.
func (g *GitLab) NewAccessToken(grant GitLabGrant) string {
	token := "glpat-" + rand.Text()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.access[token] = grant
	return token
}

// grant returns what a token may do, and whether it is valid.
func (g *GitLab) grant(token string) (GitLabGrant, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	grant, known := g.access[token]
	return grant, known && (grant.Expires.IsZero() || time.Now().Before(grant.Expires))
}

// AddGroup creates a subgroup of Org, such as platform/eu, and returns its full path.
func (g *GitLab) AddGroup(subgroup string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.groups = append(g.groups, g.Org+"/"+subgroup)
	return g.Org + "/" + subgroup
}

// namespaces returns the full paths of the user's namespace and of the groups. The ID of each is its index plus one.
func (g *GitLab) namespaces() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return append([]string{g.User}, g.groups...)
}

// Gitea has no subgroups, so they are part of a repository's name there.
const subgroupSeparator = "--"

func inGitea(path string) (owner, name string) {
	owner, rest, _ := strings.Cut(path, "/")
	return owner, strings.ReplaceAll(rest, "/", subgroupSeparator)
}

// Path returns a project's full path.
func (g *GitLab) Path(repo *Repo) string {
	return strings.ReplaceAll(repo.FullName(), subgroupSeparator, "/")
}

// Project returns the project at a present or former path, or nil.
func (g *GitLab) Project(path string) *Repo { return g.Repo(inGitea(path)) }

// CreateProject creates a project at a full path. The options' Name and Personal are not used.
func (g *GitLab) CreateProject(ctx context.Context, path string, options RepoOptions) (*Repo, error) {
	owner, name := inGitea(path)
	options.Name, options.Personal = name, owner == g.User
	return g.CreateRepo(ctx, options)
}

// change runs a function on a project's settings, under the lock.
func (g *GitLab) change(repo *Repo, change func(*project)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.projects[repo] == nil {
		g.projects[repo] = &project{shares: map[string]GitLabRole{}}
	}
	change(g.projects[repo])
}

// SetPushRule sets a project's push rule, or removes it if rule is nil.
func (g *GitLab) SetPushRule(repo *Repo, rule *PushRule) {
	g.change(repo, func(p *project) { p.pushRule = rule })
}

// DeployToken is a project's deploy token.
type DeployToken struct {
	ID       int64    `json:"id"`
	Name     string   `json:"name"`
	Username string   `json:"username"`
	Token    string   `json:"token,omitempty"`
	Scopes   []string `json:"scopes"`
	Revoked  bool     `json:"revoked"`
}

// AddDeployToken creates a deploy token.
func (g *GitLab) AddDeployToken(repo *Repo, name string, scopes ...string) (token DeployToken) {
	g.change(repo, func(p *project) {
		g.lastID++
		token = DeployToken{
			ID: g.lastID, Name: name, Scopes: scopes,
			Username: fmt.Sprint("gitlab+deploy-token-", g.lastID), Token: "gldt-" + rand.Text(),
		}
		p.deployTokens = append(p.deployTokens, token)
	})
	return token
}

// DeployTokens returns the deploy tokens with their passwords, also the revoked ones.
func (g *GitLab) DeployTokens(repo *Repo) (tokens []DeployToken) {
	g.change(repo, func(p *project) { tokens = slices.Clone(p.deployTokens) })
	return tokens
}

// RevokeDeployTokens revokes all of a project's deploy tokens, as a person does in its settings. They stay listed.
func (g *GitLab) RevokeDeployTokens(repo *Repo) {
	g.change(repo, func(p *project) {
		for i := range p.deployTokens {
			p.deployTokens[i].Revoked = true
		}
	})
}

// GitLabHook is a webhook.
type GitLabHook struct {
	ID         int64  `json:"id"`
	URL        string `json:"url"`
	Token      string `json:"token,omitempty"`
	PushEvents bool   `json:"push_events"`
}

// ProjectHooks returns the webhooks, with their tokens.
func (g *GitLab) ProjectHooks(repo *Repo) (hooks []GitLabHook) {
	g.change(repo, func(p *project) { hooks = slices.Clone(p.hooks) })
	return hooks
}

// serveGit decides on access to Git over HTTPS as GitLab would, and leaves the rest to Gitea.
func (g *GitLab) serveGit(w http.ResponseWriter, r *http.Request) {
	for _, service := range []string{"info/refs", "git-upload-pack", "git-receive-pack"} {
		path, ok := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/"), "/"+service)
		if !ok {
			continue
		}
		repo := g.Project(strings.TrimSuffix(path, ".git"))
		push := service == "git-receive-pack" || r.URL.Query().Get("service") == "git-receive-pack"
		if refused := g.authorizeGit(r, repo, push); refused != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="GitLab"`)
			http.Error(w, refused.Message, refused.code)
			return
		}
		repo.serveGit(w, r, service)
		if service == "git-receive-pack" {
			g.deliverHooks(r.Context(), repo)
		}
		return
	}
	http.NotFound(w, r)
}

// authorizeGit returns the refusal for a fetch or a push, or nil. The repository may be nil.
func (g *GitLab) authorizeGit(r *http.Request, repo *Repo, push bool) *refusal {
	user, password, signedIn := r.BasicAuth()
	grant, valid := g.grant(password)
	isDeployToken := repo != nil && slices.ContainsFunc(g.DeployTokens(repo), func(t DeployToken) bool {
		return !t.Revoked && t.Username == user && t.Token == password && slices.Contains(t.Scopes, "read_repository")
	})
	switch {
	case !push && (isDeployToken || !signedIn && repo != nil && !repo.Private()):
		return nil
	case isDeployToken:
		return refuse(http.StatusForbidden, "You are not allowed to upload code.")
	case !valid, grant.OAuth && user != "oauth2", !grant.hasScope("api", "read_repository", "write_repository"):
		return refuse(http.StatusUnauthorized, "HTTP Basic: Access denied.")
	case repo == nil:
		return refuse(http.StatusNotFound, "The project you were looking for could not be found.")
	case push && (grant.Role < Developer || !grant.hasScope("api", "write_repository")):
		return refuse(http.StatusForbidden, "You are not allowed to push code to this project.")
	case push && repo.snapshot().archived:
		return refuse(http.StatusForbidden, "You can't push code to an archived project.")
	}
	return nil
}

package githost

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Kind is a kind of token.
type Kind int

// The kinds of token.
const (
	// Classic is a personal token with scopes (ghp_).
	Classic Kind = iota
	// FineGrained is a personal token with permissions (github_pat_).
	FineGrained
	// Actions is a job's GITHUB_TOKEN (ghs_). It belongs to no user and never has Administration or Webhooks.
	Actions
	// OAuth is an OAuth app's token, such as the GitHub CLI's (gho_). It has scopes.
	OAuth
	// AppUser is a GitHub App's token for a user (ghu_). It has permissions.
	AppUser
	// Installation is a GitHub App's own token, in the long form (ghs_ID_JWT). It belongs to no user.
	Installation
)

// Access is the level of one permission.
type Access int

// The levels of a permission.
const (
	None Access = iota
	Read
	Write
)

// String returns GitHub's word for the level, which for None is empty.
func (a Access) String() string { return [...]string{"", "read", "write"}[a] }

// Role is what a token's user may do in the repositories.
type Role int

// The roles, from most permissions to fewest.
const (
	Admin Role = iota
	Writer
	Reader
)

// Grant describes a token. It holds for the API and for Git over HTTPS.
type Grant struct {
	Kind Kind
	// Scopes are those of a Classic or OAuth token. The ones that count are repo, public_repo and admin:org.
	Scopes []string
	// These are the permissions of the other kinds.
	Contents, PullRequests, Administration, Webhooks Access
	Role                                             Role
	// Outsider is a token that was given no repository: private ones are hidden from it.
	Outsider bool
	// NoSSO is a token that has not been authorised for the organisation's single sign-on.
	NoSSO bool
	// Expires is sent in a header if set. From then on the token is refused.
	Expires time.Time

	// An App's token reaches one owner, and perhaps only one repository, by its ID.
	owner string
	only  int64
}

func (g Grant) scoped() bool   { return g.Kind == Classic || g.Kind == OAuth }
func (g Grant) userless() bool { return g.Kind == Actions || g.Kind == Installation }

func (g Grant) covers(repo repoState) bool {
	return !g.Outsider && (g.owner == "" || g.owner == repo.owner) && (g.only == 0 || g.only == repo.id)
}

// NewToken mints a token.
func (h *Host) NewToken(grant Grant) string {
	prefix := [...]string{Classic: "ghp_", FineGrained: "github_pat_", Actions: "ghs_", OAuth: "gho_", AppUser: "ghu_", Installation: "ghs_1001_"}[grant.Kind]
	token := prefix + (rand.Text() + rand.Text())[:36]
	switch grant.Kind {
	case Actions:
		grant.Administration, grant.Webhooks = None, None
	case Installation:
		token += "." + strings.Repeat(rand.Text()+"-_", 14) + "." + strings.Repeat(rand.Text(), 3)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tokens[token] = grant
	return token
}

// RevokeToken makes a token invalid and, as GitHub does, deletes the deploy keys that were made with it.
func (h *Host) RevokeToken(ctx context.Context, token string) error {
	h.mu.Lock()
	delete(h.tokens, token)
	h.mu.Unlock()
	for _, repo := range h.allRepos() {
		keys, err := repo.Keys(ctx)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if key.token != token {
				continue
			}
			if err := repo.DeleteKey(ctx, key.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// caller is who sent a request. The token is empty for an anonymous one.
type caller struct {
	Grant
	token string
}

// identify returns the caller, or false if the request holds a token that is not valid.
func (h *Host) identify(r *http.Request) (caller, bool) {
	header := r.Header.Get("Authorization")
	if header == "" {
		return caller{Grant: Grant{Outsider: true}}, true
	}
	_, token, _ := strings.Cut(header, " ")
	if user, password, basic := r.BasicAuth(); basic && user != "" {
		token = password
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	grant, known := h.tokens[token]
	return caller{grant, token}, known && (grant.Expires.IsZero() || time.Now().Before(grant.Expires))
}

// permission is what an operation needs.
type permission struct {
	name   string
	access Access
}

// The names of the permissions, as in X-Accepted-GitHub-Permissions.
const (
	metadata       = "metadata"
	contents       = "contents"
	administration = "administration"
	pullRequests   = "pull_requests"
	webhooks       = "repository_hooks"
)

func (p permission) String() string { return p.name + "=" + p.access.String() }

func (p permission) forAdmins() bool { return p.name == administration || p.name == webhooks }

// holds reports whether the token itself, whatever its user's role, carries a permission.
func (c caller) holds(need permission, private bool) bool {
	switch {
	case c.scoped():
		return slices.Contains(c.Scopes, "repo") || !private && slices.Contains(c.Scopes, "public_repo")
	case need.name == contents:
		return c.Contents >= need.access
	case need.name == administration:
		return c.Administration >= need.access
	case need.name == pullRequests:
		return c.PullRequests >= need.access
	case need.name == webhooks:
		return c.Webhooks >= need.access
	default:
		return true
	}
}

// authorize returns the refusal that GitHub would give, or nil.
func (h *Host) authorize(c caller, repo repoState, need permission) *refusal {
	c.Outsider = !c.covers(repo)
	switch {
	case c.NoSSO && repo.owner == h.Org:
		return h.ssoRequired()
	case repo.private && (c.Outsider || !c.holds(permission{metadata, Read}, true)):
		return notFound()
	case !repo.private && need.access == Read && !need.forAdmins():
		return nil
	case c.token == "":
		return authenticationRequired()
	case !c.scoped() && (c.Outsider || !c.holds(need, repo.private)):
		return c.notAccessible()
	case c.Outsider, !c.holds(need, repo.private),
		need.forAdmins() && c.Role != Admin,
		need.access == Write && c.Role == Reader:
		return notFound()
	default:
		return nil
	}
}

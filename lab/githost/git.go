package githost

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// git serves Git's smart HTTP protocol: it decides on access as GitHub would, and leaves the rest to Gitea.
func (h *Host) git() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{owner}/{repo}/{rest...}", func(w http.ResponseWriter, r *http.Request) {
		rest := r.PathValue("rest")
		if rest != "info/refs" && rest != "git-upload-pack" && rest != "git-receive-pack" {
			http.NotFound(w, r)
			return
		}
		repo := h.Repo(r.PathValue("owner"), strings.TrimSuffix(r.PathValue("repo"), ".git"))
		push := rest == "git-receive-pack" || r.URL.Query().Get("service") == "git-receive-pack"
		if refused := h.authorizeGit(r, repo, push); refused != nil {
			if refused.code == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
			}
			http.Error(w, refused.Message, refused.code)
			return
		}
		repo.serveGit(w, r, rest)
		if rest == "git-receive-pack" {
			repo.deliverHooks(r.Context())
		}
	})
	return mux
}

// serveGit passes a request that has been authorised to Gitea.
func (r *Repo) serveGit(w http.ResponseWriter, request *http.Request, service string) {
	r.host.gitea.forward("/"+r.FullName()+".git/"+service).ServeHTTP(w, request)
	if service == "git-receive-pack" {
		// A first push may have set the default branch, and clones must see that. The next read tries again.
		_, _ = r.DefaultBranch(request.Context())
		if r.followed.Load() {
			_ = r.announce(request.Context())
		}
	}
}

// authorizeGit returns the refusal for a fetch or a push, or nil. The repository may be nil.
func (h *Host) authorizeGit(r *http.Request, repo *Repo, push bool) *refusal {
	c, valid := h.identify(r)
	if !valid {
		return refuse(http.StatusUnauthorized,
			"Invalid username or token. Password authentication is not supported for Git operations.")
	}
	need := permission{contents, Read}
	if push {
		need.access = Write
	}
	refused, visible := notFound(), false
	if repo != nil {
		refused = h.authorize(c, repo.snapshot(), need)
		visible = h.authorize(c, repo.snapshot(), permission{metadata, Read}) == nil
	}
	switch {
	case refused == nil && push && repo.snapshot().archived:
		return refuse(http.StatusForbidden, "This repository was archived so it is read-only.")
	case refused == nil, refused.sso != "":
		return refused
	case c.token == "":
		return authenticationRequired()
	case !visible:
		return refuse(http.StatusNotFound, "Repository not found.")
	default:
		return refuse(http.StatusForbidden, fmt.Sprintf("Permission to %s.git denied to %s.", repo.FullName(), h.login(c)))
	}
}

func (h *Host) login(c caller) string {
	switch c.Kind {
	case Actions:
		return "github-actions[bot]"
	case Installation:
		return "lab-app[bot]"
	default:
		return h.User
	}
}

// forward sends a request to a path of Gitea's, as its administrator.
func (g *Gitea) forward(path string) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded() // so that the links in Gitea's answers lead to the front
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path = "http", loopback.Addr(g.httpPort), path
			r.Out.SetBasicAuth(giteaAdmin, g.token)
		},
		ErrorLog: loopback.Silent(),
	}
}

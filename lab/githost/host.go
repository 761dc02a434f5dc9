// Package githost has the lab's Git hosts, which are HTTPS fronts before a real Gitea. A Host speaks GitHub's API,
// and lets Gitea's own API through. A GitLab speaks GitLab's API.
package githost

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/release"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

const releasesPath = "/fluxcd/flux2/releases"

// Host is one Git host, with tokens, owners and repositories that no other host shares.
type Host struct {
	// Recorder holds the requests made over HTTPS. API calls that change something, and pushes,
	// are writes; minting an App's token is not.
	// SSH goes straight to Gitea and is not recorded; nor is anything done through this package's methods.
	traffic.Recorder

	// Hostname is localhost:port and SSHHostname is 127.0.0.1:port. CAFile is the path of the certificate to trust.
	Hostname, SSHHostname, CAFile string
	// ProxiedHostname is Hostname under a made-up name, which only an egress proxy can reach.
	ProxiedHostname string
	// ReleasesURL stands for https://github.com/fluxcd/flux2/releases.
	ReleasesURL string
	// Org and User are the two owners: acme and dev on a Gitea's first host, acme2 and dev2 on its second,
	// and so on. Every personal token belongs to User.
	Org, User string
	// Token is a classic token with the scope repo, of an administrator.
	Token string

	gitea    *Gitea
	dir      string
	cert     *loopback.Certificate
	server   *loopback.Server
	releases map[string]release.Release

	keysDisabled, hostKeysHidden, pullsBlocked atomic.Bool

	// changes lets one repository, key or pull request be made at a time, so that a check for duplicates holds.
	changes sync.Mutex
	owners  map[string]bool

	// mu guards the fields below, and those of every Repo that change.
	mu     sync.Mutex
	tokens map[string]Grant
	repos  []*Repo
	apps   []*App
}

// Start runs a host that keeps its files in dir, an empty folder which Close removes.
func Start(g *Gitea, releases map[string]release.Release, dir string) (*Host, error) {
	h, err := newHost(g, releases, dir)
	if err != nil {
		return nil, err
	}
	h.Token = h.NewToken(Grant{Scopes: []string{"repo"}})
	mux := http.NewServeMux()
	mux.Handle(apiPath+"/", http.StripPrefix(apiPath, h.api()))
	mux.Handle(giteaAPIPath+"/", http.StripPrefix(giteaAPIPath, h.giteaAPI()))
	mux.Handle("/", h.git())
	return h, h.serve(mux)
}

func newHost(g *Gitea, releases map[string]release.Release, dir string) (*Host, error) {
	cert, err := loopback.NewCertificate(dir)
	if err != nil {
		return nil, err
	}
	h := &Host{
		Org: "acme", User: "dev", SSHHostname: loopback.Addr(g.sshPort), CAFile: cert.File,
		gitea: g, dir: dir, cert: cert, releases: releases, owners: map[string]bool{}, tokens: map[string]Grant{},
	}
	if n := g.hosts.Add(1); n > 1 {
		h.Org += strconv.FormatInt(n, 10)
		h.User += strconv.FormatInt(n, 10)
	}
	return h, nil
}

// serve adds the releases to the routes, and starts the front.
func (h *Host) serve(mux *http.ServeMux) (err error) {
	mux.HandleFunc(releasesPath+"/download/{version}/{asset}", h.serveAsset)
	h.server, err = loopback.Serve(h.cert, traffic.Handler(&h.Recorder, isWrite, mux))
	if err != nil {
		return err
	}
	// The flux CLI 2.8 panics on a --hostname of the form IP:port, which go-git-providers fails to parse.
	h.Hostname = "localhost:" + strconv.Itoa(h.server.Port)
	h.ProxiedHostname = fmt.Sprintf("git.%s:%d", loopback.Domain, h.server.Port)
	h.ReleasesURL = h.URL() + releasesPath
	return nil
}

// Close stops the front. It may be called again.
func (h *Host) Close() {
	h.server.Close()
	_ = os.RemoveAll(h.dir) // What is left lies in the temporary folder.
}

// URL returns https://Hostname.
func (h *Host) URL() string { return "https://" + h.Hostname }

// APIURL returns the address of the API that stands for GitHub's.
func (h *Host) APIURL() string { return h.URL() + apiPath }

// HTTPClient returns a client that trusts the host's certificate.
func (h *Host) HTTPClient() *http.Client { return &http.Client{Transport: h.cert.Transport()} }

// KnownHosts returns the known_hosts lines for SSHHostname.
func (h *Host) KnownHosts() string {
	var lines strings.Builder
	for _, key := range h.gitea.hostKeys {
		lines.WriteString(knownhosts.Line([]string{h.SSHHostname}, key) + "\n")
	}
	return lines.String()
}

// HideHostKeys leaves the SSH host keys out of /meta, as GitHub Enterprise Server may.
func (h *Host) HideHostKeys(hide bool) { h.hostKeysHidden.Store(hide) }

// DisableDeployKeys switches deploy keys off or on for Org, as far as the API shows. Existing keys still open SSH.
func (h *Host) DisableDeployKeys(disable bool) { h.keysDisabled.Store(disable) }

// BlockActionsPulls forbids or allows pull requests by a job's GITHUB_TOKEN.
func (h *Host) BlockActionsPulls(block bool) { h.pullsBlocked.Store(block) }

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead &&
		!strings.HasSuffix(r.URL.Path, "/git-upload-pack") &&
		!strings.HasSuffix(r.URL.Path, "/access_tokens")
}

func (h *Host) serveAsset(w http.ResponseWriter, r *http.Request) {
	found, ok := h.releases[r.PathValue("version")]
	var content []byte
	switch asset := r.PathValue("asset"); {
	case ok && asset == release.ArchiveName:
		content = found.Archive
	case ok && asset == found.ChecksumsName():
		content = found.Checksums()
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content) // It fails only if the client has gone.
}

// authorizedKey returns a key as GitHub stores it: type and content, with no comment or newline.
func authorizedKey(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// Package gitrepo reads and writes one Git repository over HTTPS or SSH, with no checkout.
//
// It uses go-git's transport directly. A push then sends only the new objects, and specifies the head that it
// expects. So it cannot overwrite other commits, and does not need the history that a shallow fetch left out.
package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
)

// ErrNoBranch is returned for a branch that a repository with other branches does not have.
var ErrNoBranch = errors.New("no such branch")

// ErrSHA256 is returned for a repository in the object format that go-git, and so Flux, cannot read.
var ErrSHA256 = errors.New("the repository uses the SHA-256 object format")

// Remote is a repository on a server. Only CanPush and CanRead are safe for concurrent use.
type Remote struct {
	url    string
	client transport.Transport
	// ssh is nil over HTTPS.
	ssh      *sshAuth
	store    storer.Storer
	retry    *hostretry.Policy
	progress finding.Progress
	// depth is the number of commits that Parent has fetched.
	depth int
}

// Open returns the repository at url. The HTTP client carries the credential.
func Open(client *http.Client, url string, retry *hostretry.Policy, progress finding.Progress) *Remote {
	return &Remote{url: url, client: githttp.NewClient(client), store: newStore(), retry: retry, progress: progress}
}

// Denied reports whether the server rejected the credential.
func Denied(err error) bool {
	return errors.Is(err, transport.ErrAuthenticationRequired) || errors.Is(err, transport.ErrAuthorizationFailed) ||
		errors.Is(err, transport.ErrRepositoryNotFound) || errors.Is(err, ErrKeyRejected)
}

// Reason returns the server's words in a refusal, as lines to show. It leaves out a web page.
func Reason(err error) []string {
	if strings.Contains(strings.ToLower(err.Error()), "<html") {
		return nil
	}
	lines := strings.FieldsFunc(fmt.Sprintf("%.1000s", err), func(r rune) bool { return r == '\n' || r == '\r' })
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, ": ")
	}
	return lines
}

// Empty returns a snapshot with no files and no history, for a branch that does not exist yet.
func (r *Remote) Empty(branch string) *Snapshot { return &Snapshot{Branch: branch, store: r.store} }

// CanRead asks the server whether it would let the credential fetch.
func (r *Remote) CanRead(ctx context.Context) error {
	return r.uploadPack(ctx, func(context.Context, connection[transport.UploadPackSession]) error { return nil })
}

// CanPush asks the server whether it would let the credential push. The API's
// permissions do not show that, because they are the user's and not the token's.
func (r *Remote) CanPush(ctx context.Context) error {
	return r.receivePack(ctx, func(context.Context, connection[transport.ReceivePackSession]) error { return nil })
}

// Fetch returns the head of a branch, without its history. An empty name means the default branch.
// In an empty repository every branch is empty.
func (r *Remote) Fetch(ctx context.Context, branch string) (snapshot *Snapshot, err error) {
	err = r.uploadPack(ctx, func(ctx context.Context, c connection[transport.UploadPackSession]) (err error) {
		snapshot, err = r.fetch(ctx, c, branch)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", r.url, err)
	}
	return snapshot, nil
}

func (r *Remote) fetch(
	ctx context.Context, c connection[transport.UploadPackSession], branch string,
) (*Snapshot, error) {
	if len(c.refs.References) == 0 {
		return r.Empty(branch), nil
	}
	all, err := c.refs.AllReferences()
	if err != nil {
		return nil, err
	}
	var branches []string
	for name := range all {
		if name.IsBranch() {
			branches = append(branches, name.Short())
		}
	}
	branch = cmp.Or(branch, defaultBranch(all[plumbing.HEAD], branches))
	head := all[plumbing.NewBranchReferenceName(branch)]
	if head == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoBranch, branch)
	}
	if r.store.HasEncodedObject(head.Hash()) != nil {
		if err := r.download(ctx, c, head.Hash(), 1); err != nil {
			return nil, err
		}
	}
	snapshot, err := load(r.store, branch, head.Hash())
	if err != nil {
		return nil, err
	}
	snapshot.Branches = branches
	return snapshot, nil
}

// defaultBranch returns the branch that HEAD points to. A server lists no HEAD if that branch does not exist,
// as after `git init --bare` and a push of main.
func defaultBranch(head *plumbing.Reference, branches []string) string {
	switch {
	case head != nil:
		return head.Target().Short()
	case len(branches) == 1:
		return branches[0]
	}
	return "main"
}

func (r *Remote) download(
	ctx context.Context, c connection[transport.UploadPackSession], commit plumbing.Hash, depth int,
) error {
	request := packp.NewUploadPackRequestFromCapabilities(c.refs.Capabilities)
	request.Wants = []plumbing.Hash{commit}
	request.Depth = packp.DepthCommits(depth)
	// go-git hides multi_ack, which Azure DevOps requires. It has no other effect, as nothing is negotiated.
	err := errors.Join(request.Capabilities.Set(capability.Shallow),
		request.Capabilities.Set(capability.MultiACKDetailed))
	if err != nil {
		return err
	}
	response, err := c.session.UploadPack(ctx, request)
	if err != nil {
		return transferError(err)
	}
	defer func() { _ = response.Close() }()

	var pack io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	}
	download := &meter{pack: pack, progress: r.progress, alive: c.alive}
	err = unpack(download, r.store)
	refused := errors.Is(err, flux.ErrLimit) || errors.Is(err, ErrTemporaryFile)
	if err != nil && download.ended && !refused {
		return transferError(err)
	}
	return err
}

// meter reports a download each time that it doubles, from 1 MiB on.
type meter struct {
	pack            io.Reader
	progress        finding.Progress
	alive           func()
	bytes, reported int
	// ended distinguishes an incomplete pack from a damaged one.
	ended bool
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.pack.Read(p)
	m.alive()
	m.bytes += n
	m.ended = m.ended || err != nil
	if mib := m.bytes >> 20; mib > 0 && mib >= 2*m.reported {
		m.reported = mib
		m.progress.Startf("fetching the repository: %d MiB so far", mib)
	}
	return n, err
}

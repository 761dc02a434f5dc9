// Package gitrepo reads and writes one Git repository over HTTPS or SSH, in memory and with no checkout.
//
// It speaks go-git's transport directly. A push then sends just the objects that
// we made and names the head that it expects, so it can neither force nor trip
// over the history that a shallow fetch left out.
package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/fluxstrap/fluxstrap/internal/finding"
)

// ErrNoBranch is returned for a branch that a repository with other branches does not have.
var ErrNoBranch = errors.New("no such branch")

// Remote is a repository on a server. Its methods are not for concurrent use, but for CanPush and CanRead.
type Remote struct {
	url      string
	client   transport.Transport
	auth     transport.AuthMethod
	store    storer.Storer
	progress finding.Progress
}

// Open returns the repository at url. The HTTP client carries the credential.
func Open(client *http.Client, url string, progress finding.Progress) *Remote {
	return &Remote{url: url, client: githttp.NewClient(client), store: newStore(), progress: progress}
}

// Denied reports whether the server turned the credential away.
func Denied(err error) bool {
	return errors.Is(err, transport.ErrAuthenticationRequired) || errors.Is(err, transport.ErrAuthorizationFailed) ||
		errors.Is(err, transport.ErrRepositoryNotFound) || errors.Is(err, ErrKeyRejected)
}

// Empty returns a snapshot with no files and no history, for a branch that does not exist yet.
func (r *Remote) Empty(branch string) *Snapshot { return &Snapshot{Branch: branch, store: r.store} }

// CanRead asks the server whether it would let the credential fetch.
func (r *Remote) CanRead(ctx context.Context) error {
	session, _, err := advertise(ctx, r, r.client.NewUploadPackSession)
	if err == nil {
		_ = session.Close()
	}
	return err
}

// CanPush asks the server whether it would let the credential push. The API's
// permissions are no test of that: they are the user's, not the token's.
func (r *Remote) CanPush(ctx context.Context) error {
	session, _, err := advertise(ctx, r, r.client.NewReceivePackSession)
	if err == nil {
		_ = session.Close()
	}
	return err
}

// Fetch returns the head of a branch, without its history. An empty name means the default branch.
// In an empty repository every branch is empty.
func (r *Remote) Fetch(ctx context.Context, branch string) (*Snapshot, error) {
	session, refs, err := advertise(ctx, r, r.client.NewUploadPackSession)
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", r.url, err)
	}
	defer func() { _ = session.Close() }()
	if len(refs.References) == 0 {
		return r.Empty(branch), nil
	}
	all, err := refs.AllReferences()
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", r.url, err)
	}
	if head := all[plumbing.HEAD]; branch == "" && head != nil {
		branch = head.Target().Short()
	}
	head := all[plumbing.NewBranchReferenceName(branch)]
	if head == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoBranch, branch)
	}
	if r.store.HasEncodedObject(head.Hash()) != nil {
		if err := r.download(ctx, session, refs, head.Hash()); err != nil {
			return nil, fmt.Errorf("fetching %s: %w", r.url, err)
		}
	}
	snapshot, err := load(r.store, branch, head.Hash())
	if err != nil {
		return nil, err
	}
	for name := range all {
		if name.IsBranch() {
			snapshot.Branches = append(snapshot.Branches, name.Short())
		}
	}
	return snapshot, nil
}

func advertise[S transport.Session](
	ctx context.Context, r *Remote, open func(*transport.Endpoint, transport.AuthMethod) (S, error),
) (session S, refs *packp.AdvRefs, err error) {
	endpoint, err := transport.NewEndpoint(r.url)
	if err != nil {
		return session, nil, err
	}
	if session, err = open(endpoint, r.auth); err != nil {
		return session, nil, handshakeError(err)
	}
	switch refs, err = session.AdvertisedReferencesContext(ctx); {
	case err == nil:
		return session, refs, nil
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		return session, packp.NewAdvRefs(), nil
	case r.auth != nil && ctx.Err() == nil: // the SSH host let the key in, and then says in words of its own what it may not do
		err = fmt.Errorf("%w: %w", ErrKeyRejected, err)
	}
	_ = session.Close()
	return session, nil, err
}

func (r *Remote) download(ctx context.Context, session transport.UploadPackSession, refs *packp.AdvRefs, commit plumbing.Hash) error {
	request := packp.NewUploadPackRequestFromCapabilities(refs.Capabilities)
	request.Wants = []plumbing.Hash{commit}
	request.Depth = packp.DepthCommits(1)
	// go-git hides multi_ack, without which Azure DevOps serves nobody. With no commits to negotiate, it changes nothing.
	if err := errors.Join(request.Capabilities.Set(capability.Shallow), request.Capabilities.Set(capability.MultiACKDetailed)); err != nil {
		return err
	}
	response, err := session.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Close() }()

	var pack io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	}
	return packfile.UpdateObjectStorage(r.store, io.TeeReader(pack, &meter{progress: r.progress}))
}

// meter reports a download each time that it doubles, from 1 MiB on.
type meter struct {
	progress        finding.Progress
	bytes, reported int
}

func (m *meter) Write(p []byte) (int, error) {
	m.bytes += len(p)
	if mib := m.bytes >> 20; mib > 0 && mib >= 2*m.reported {
		m.reported = mib
		m.progress.Startf("fetching the repository: %d MiB so far", mib)
	}
	return len(p), nil
}

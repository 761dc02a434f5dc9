package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
)

// connection is a session in which the server has listed its references.
type connection[S transport.Session] struct {
	session S
	refs    *packp.AdvRefs
	// alive must be called when data arrives.
	alive func()
}

type (
	opener[S transport.Session]   func(*transport.Endpoint, transport.AuthMethod) (S, error)
	transfer[S transport.Session] func(context.Context, connection[S]) error
)

func (r *Remote) uploadPack(ctx context.Context, use transfer[transport.UploadPackSession]) error {
	return withSession(ctx, r, transport.UploadPackServiceName, r.client.NewUploadPackSession, use)
}

func (r *Remote) receivePack(ctx context.Context, use transfer[transport.ReceivePackSession]) error {
	return withSession(ctx, r, transport.ReceivePackServiceName, r.client.NewReceivePackSession, use)
}

// withSession runs a transfer, and starts it again in a new session after a temporary failure.
func withSession[S transport.Session](
	ctx context.Context, r *Remote, service string, open opener[S], use transfer[S],
) error {
	endpoint, err := url.Parse(r.url)
	if err != nil {
		return err
	}
	address := endpoint.Host
	if r.ssh != nil {
		address = SSHAddress(r.url)
	}
	return r.retry.Do(ctx, address, func() error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		c := connection[S]{alive: func() {}}
		if r.ssh != nil { // the HTTP client has its own limit
			limit := r.retry.Silence()
			silent := &hostretry.Temporary{Err: fmt.Errorf("%s sent nothing for %s", address, limit)}
			timer := time.AfterFunc(limit, func() { cancel(silent) })
			defer timer.Stop()
			c.alive = func() { timer.Reset(limit) }
		}
		err := c.run(ctx, r, service, open, use)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

func (c connection[S]) run(
	ctx context.Context, r *Remote, service string, open opener[S], use transfer[S],
) (err error) {
	c.session, err = open.until(ctx, r)
	if err != nil {
		return err
	}
	defer func() { _ = c.session.Close() }()
	c.refs, err = c.session.AdvertisedReferencesContext(ctx)
	switch {
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		c.refs = packp.NewAdvRefs()
	case longHashes(err):
		return ErrSHA256
	case err != nil && r.ssh != nil:
		return r.ssh.explain(ctx, service, err)
	case err != nil:
		return httpError(err)
	}
	c.alive()
	return use(ctx, c)
}

// until opens a session, unless ctx ends first. go-git's SSH handshake takes no context and has no time limit.
func (open opener[S]) until(ctx context.Context, r *Remote) (none S, err error) {
	endpoint, err := transport.NewEndpoint(r.url)
	if err != nil {
		return none, err
	}
	if r.ssh == nil {
		return open(endpoint, nil)
	}
	type result struct {
		session S
		err     error
	}
	opened := make(chan result)
	go func() {
		session, err := open(endpoint, r.ssh)
		select {
		case opened <- result{session, err}:
		case <-ctx.Done():
			if err == nil {
				_ = session.Close()
			}
		}
	}()
	select {
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case got := <-opened:
		if got.err != nil {
			return none, handshakeError(got.err)
		}
		return got.session, nil
	}
}

// longHashes recognises what go-git v5.19 says when the first hash that a server lists has more than 40 digits.
func longHashes(err error) bool {
	unexpected, ok := errors.AsType[*packp.ErrUnexpectedData](err)
	return ok && restOfHash.Match(unexpected.Data)
}

var restOfHash = regexp.MustCompile(`^[0-9a-f]{24} `)

// httpError unwraps go-git's error for a failed request, and marks a failure of the host.
func httpError(err error) error {
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	answer, ok := errors.AsType[*githttp.Err](err)
	if !ok {
		return err
	}
	if status := answer.StatusCode(); status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return fmt.Errorf("%w: %s", hostretry.ErrHostFailed, answer.Response.Status)
	}
	return err
}

// transferError marks an interrupted transfer as temporary. The HTTP client has already repeated a failed request.
func transferError(err error) error {
	if _, requestFailed := errors.AsType[*plumbing.UnexpectedError](err); requestFailed || Denied(err) {
		return httpError(err)
	}
	return &hostretry.Temporary{Err: err, Answered: true}
}

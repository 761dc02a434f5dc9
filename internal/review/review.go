// Package review holds the two steps that take a person: merging a pull request, and registering a key.
package review

import (
	"context"
	"errors"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// await returns a *finding.Waiting, unless --wait is given and done comes true in time.
// It has to poll, more slowly as time passes. A wait may take hours, so it outlasts faults that can heal.
func await(ctx context.Context, f *facts.Facts, what string, done func(context.Context) (bool, error)) error {
	const slowest = 20 * time.Second
	waiting := &finding.Waiting{For: what}
	if !f.Config.Wait {
		return waiting
	}
	var limit <-chan time.Time
	if f.Config.Patience > 0 {
		limit = time.After(f.Config.Patience)
	}
	var noted bool
	for pause := 500 * time.Millisecond; ; pause = min(pause*5/4, slowest) {
		if noted || pause == 500*time.Millisecond {
			f.Progress.Startf("waiting for %s", what)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-limit:
			return waiting
		case <-time.After(pause):
		}
		finished, err := done(ctx)
		_, refused := errors.AsType[*finding.Refusal](err)
		lockedOut := errors.Is(err, forge.ErrBadToken) || forge.Denied(err) || gitrepo.Denied(err) || errors.Is(err, gitrepo.ErrHostKey)
		if finished || refused || lockedOut {
			return err
		}
		if noted = err != nil && ctx.Err() == nil; noted {
			f.Progress.Notef("could not look: %v", err)
		}
	}
}

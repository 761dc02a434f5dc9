package step

import (
	"context"
	"errors"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// AwaitPerson returns a *finding.Waiting, unless --wait is given and done reports true in time.
// It has to poll, more slowly as time passes. A wait may take hours, so it continues after a temporary error.
func AwaitPerson(
	ctx context.Context, cfg *config.Config, progress finding.Progress, what string,
	done func(context.Context) (bool, error),
) error {
	const slowest = 20 * time.Second
	waiting := &finding.Waiting{For: what}
	if !cfg.Wait {
		return waiting
	}
	if cfg.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, cfg.Patience, waiting)
		defer cancel()
	}
	progress.Startf("waiting for %s", what)
	for pause := 500 * time.Millisecond; ; pause = min(pause*5/4, slowest) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
		finished, err := done(ctx)
		_, refused := errors.AsType[*finding.Refusal](err)
		denied := errors.Is(err, forge.ErrBadToken) || forge.Denied(err) || gitrepo.Denied(err)
		if finished || refused || denied || errors.Is(err, gitrepo.ErrHostKey) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			progress.Notef("could not check: %v", err)
			progress.Startf("waiting for %s", what)
		}
	}
}

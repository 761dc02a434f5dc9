// Package hostretry decides when a failed request to the Git host is repeated, for the API, HTTPS and SSH alike.
package hostretry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// longestRetryAfter is the longest pause that a host may ask for. A longer one is reported.
	longestRetryAfter = 90 * time.Second
	// longestOutage applies to a host that has answered before.
	longestOutage = 2 * time.Minute
	// briefOutage applies to a host that has never answered, and to one that has already used up its time.
	briefOutage = time.Second
)

// Advice is the fix for ErrHostFailed.
const Advice = "try again later; if it fails again, check the Git host's status page or ask its administrator"

// ErrHostFailed marks a server error, or the loss of a host that had answered. No option of the user's causes it.
var ErrHostFailed = errors.New("the Git host failed")

// WithAdvice adds the fix to an error that is ErrHostFailed. It returns any other error as it is.
func WithAdvice(err error) error {
	if errors.Is(err, ErrHostFailed) {
		return fmt.Errorf("%w; %s", err, Advice)
	}
	return err
}

// reached has the addresses that have answered. It belongs to the process, because a run that plans again makes
// new clients.
var reached sync.Map

// Temporary is a failure that may end by itself.
type Temporary struct {
	Err error
	// Answered says that the host itself reported the failure, so its name and its certificate are right.
	Answered bool
	// RetryAfter is the pause that the host asked for, if any.
	RetryAfter time.Duration
}

func (t *Temporary) Error() string { return t.Err.Error() }
func (t *Temporary) Unwrap() error { return t.Err }

// Policy repeats requests. With a zero Timeout it tries each request once.
type Policy struct {
	// Timeout is --timeout. No pause ends later than that after the first try.
	Timeout  time.Duration
	Progress finding.Progress

	// reported and givenUp have the addresses whose present outage was shown to the user, or lasted too long.
	reported, givenUp sync.Map
}

// Silence is how long a host may send nothing. A whole answer has no limit, because a fetch can be long.
func (p *Policy) Silence() time.Duration {
	return min(max(p.Timeout, 10*time.Second), time.Minute)
}

// Do calls try until it returns something other than a *Temporary, or the time for the address is used up.
// Its error is never a *Temporary, so one Do inside another does not multiply the wait.
func (p *Policy) Do(ctx context.Context, address string, try func() error) error {
	start := time.Now()
	for backoff := firstPause; ; backoff = min(2*backoff, longestPause) {
		err := try()
		if err == nil {
			reached.Store(address, true)
			p.reported.Delete(address)
			p.givenUp.Delete(address)
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		failure, temporary := errors.AsType[*Temporary](err)
		if !temporary {
			return err
		}
		if failure.Answered {
			reached.Store(address, true)
		}

		_, known := reached.Load(address)
		elapsed, pause := time.Since(start), max(backoff, failure.RetryAfter)
		if elapsed >= p.patience(address, known) || elapsed+pause > p.Timeout || pause > longestRetryAfter {
			if !known {
				return failure.Err
			}
			p.givenUp.Store(address, true)
			return fmt.Errorf("%w: %w", ErrHostFailed, failure.Err)
		}
		if known && elapsed+pause > briefOutage {
			p.report(address, failure)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

func (p *Policy) patience(address string, known bool) time.Duration {
	if _, givenUp := p.givenUp.Load(address); givenUp || !known {
		return briefOutage
	}
	return longestOutage
}

func (p *Policy) report(address string, failure error) {
	if _, again := p.reported.LoadOrStore(address, true); !again && p.Progress != nil {
		p.Progress.Notef("a request to %s failed, and fluxstrap is trying again: %v", address, failure)
	}
}

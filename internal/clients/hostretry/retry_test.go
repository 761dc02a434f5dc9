package hostretry

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

var errDown = errors.New("down")

// outage returns a request that fails until the duration has passed.
func outage(length time.Duration, failure error) func() error {
	end := time.Now().Add(length)
	return func() error {
		if time.Now().Before(end) {
			return failure
		}
		return nil
	}
}

func TestHowLongAFailureIsRetried(t *testing.T) {
	const second, minute, hour = time.Second, time.Minute, time.Hour
	refused, serverError := &Temporary{Err: errDown}, &Temporary{Err: errDown, Answered: true}
	limited := func(d time.Duration) error { return &Temporary{Err: errDown, Answered: true, RetryAfter: d} }
	for name, tt := range map[string]struct {
		reachedBefore   bool
		failure         error
		length, timeout time.Duration
		want            error
		least, most     time.Duration
		notes           int
	}{
		"a minute without the host": {true, refused, minute, hour, nil, minute, 65 * second, 1},
		"a minute of server errors": {false, serverError, minute, hour, nil, minute, 65 * second, 1},
		"one failure":               {true, refused, time.Millisecond, hour, nil, 0, second, 0},
		"a host that stays away":    {true, refused, hour, hour, ErrHostFailed, 2 * minute, 125 * second, 1},
		"a shorter timeout":         {true, refused, hour, 20 * second, ErrHostFailed, 15 * second, 20 * second, 1},
		"a host never reached":      {false, refused, hour, hour, errDown, second, 2 * second, 0},
		"a failure that lasts":      {true, errDown, hour, hour, errDown, 0, 0, 0},
		"Retry-After":               {false, limited(minute), second, hour, nil, minute, minute, 1},
		"Retry-After, too late":     {false, limited(minute), second, 30 * second, ErrHostFailed, 0, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				address, notes, start := rand.Text(), 0, time.Now()
				if tt.reachedBefore {
					_ = new(Policy).Do(t.Context(), address, func() error { return nil })
				}
				p := &Policy{Timeout: tt.timeout, Progress: func(finding.Event) { notes++ }}
				err := p.Do(t.Context(), address, outage(tt.length, tt.failure))
				if !errors.Is(err, tt.want) || errors.Is(err, ErrHostFailed) != errors.Is(tt.want, ErrHostFailed) {
					t.Errorf("got %v, want %v", err, tt.want)
				}
				if waited := time.Since(start); waited < tt.least || waited > tt.most || notes != tt.notes {
					t.Errorf("waited %s, with %d notes", waited, notes)
				}
			})
		})
	}
}

func TestOneOutageIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, address, start := &Policy{Timeout: time.Hour}, rand.Text(), time.Now()
		failure := &Temporary{Err: errDown, Answered: true}
		for range 3 {
			inner := func() error { return p.Do(t.Context(), address, outage(time.Hour, failure)) }
			_ = p.Do(t.Context(), address, inner)
		}
		if waited := time.Since(start); waited > 130*time.Second {
			t.Errorf("three requests waited %s", waited)
		}
		for _, length := range []time.Duration{0, time.Minute} {
			if err := p.Do(t.Context(), address, outage(length, failure)); err != nil {
				t.Errorf("after the host came back: %v", err)
			}
		}
	})
}

func TestAnInterruptEndsThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		p, start := &Policy{Timeout: time.Hour}, time.Now()
		err := p.Do(ctx, rand.Text(), outage(time.Hour, &Temporary{errDown, true, time.Minute}))
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}

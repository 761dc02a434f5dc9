package diagnose

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fluxstrap/fluxstrap/internal/finding"
)

// How long a cause may last before the wait stops on it.
const (
	atOnce = 0
	// briefly outlasts a stale cache or a few retries.
	briefly = 10 * time.Second
	// aWhile outlasts a restart, a second image pull, or GitHub learning of a new key.
	aWhile = time.Minute
	// untilTimeout is for what may well heal, however long it has lasted.
	untilTimeout = time.Duration(math.MaxInt64)
)

const (
	// quietFor keeps the normal hiccups of a start out of the progress lines.
	quietFor = 1500 * time.Millisecond
	// silenceNoted is when a wait with no visible cause says what it is waiting for.
	silenceNoted = 15 * time.Second
	retryEvery   = 3 * time.Second
)

// Cause is a reason why Flux is not getting on.
type Cause struct {
	finding.Finding
	// Subject is the object at fault. With the finding's ID, it tells a lasting cause from a new one.
	Subject  string
	Patience time.Duration
	// normalFor is how long the same signs may show with nothing wrong.
	normalFor time.Duration
}

func cause(subject string, patience time.Duration, f finding.Finding) []Cause {
	return []Cause{{Finding: f, Subject: subject, Patience: patience}}
}

// Hop is one step of a commit's trip through Flux.
type Hop struct {
	// Name and Actor say what is waited for, and who should be doing it.
	Name, Actor string
	Check       func(State) Status
	// Retry, if set, is called every few seconds while the hop's own cause lasts.
	Retry func(context.Context) error
}

// Status is how a hop stands.
type Status struct {
	Done bool
	// Seen is what a timeout would report.
	Seen   string
	Causes []Cause
}

// Wait returns when the hop is done. A cause is named as soon as it shows, and
// ends the wait once it has outlasted its patience. The error is then a *finding.NotSyncing.
func (w *Watcher) Wait(ctx context.Context, hop Hop) error {
	// The ticks only age the causes; every look at the cluster comes from a watch.
	tick := time.NewTicker(500 * time.Millisecond)
	defer tick.Stop()
	start := time.Now()
	lasting, retried, noted := ages{}, start, map[string]bool{}
	note := func(text string) {
		if !noted[text] {
			noted[text] = true
			w.progress.Notef("%s", text)
		}
	}

	for {
		state, err := w.state()
		if apierrors.IsForbidden(err) {
			return err
		}
		status := hop.Check(state)
		if err != nil {
			status = Status{Seen: "the API server does not answer: " + err.Error()}
		}
		if status.Done {
			return nil
		}

		causes := slices.Concat(Outages(state, w.Controllers), status.Causes)
		lasting = lasting.next(causes)
		for _, c := range causes {
			if age := lasting.of(c); age >= c.Patience {
				return &finding.NotSyncing{Cause: c.Finding}
			} else if age >= c.normalFor && (age >= quietFor && c.Patience > briefly || age >= 2*quietFor) {
				note(c.Summary + " (waiting to see if it heals)")
			}
		}
		switch waited := time.Since(start); {
		case waited >= w.timeout:
			return w.timedOut(hop, status, causes)
		case waited >= silenceNoted && len(causes) == 0:
			note(fmt.Sprintf("still waiting for %s to %s: %s", hop.Actor, hop.Name, status.Seen))
		case hop.Retry != nil && len(status.Causes) > 0 && time.Since(retried) >= retryEvery:
			if retried = time.Now(); hop.Retry(ctx) != nil {
				note("could not ask " + hop.Actor + " to try again")
			}
		}

		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.changed:
		case <-tick.C:
		}
	}
}

func (w *Watcher) timedOut(hop Hop, status Status, causes []Cause) error {
	waited := fmt.Sprintf("%s did not %s within %s", hop.Actor, hop.Name, w.timeout)
	if len(causes) > 0 {
		return &finding.NotSyncing{Cause: causes[0].With(waited)}
	}
	return &finding.NotSyncing{Cause: finding.SyncTimeout.Failf("%s", waited).With("last seen: "+status.Seen).
		Fixf("read its log (kubectl -n %s logs deploy/%s); if it is only slow, raise --timeout", w.root.Namespace, hop.Actor)}
}

// ages remembers when each cause was first and last seen.
type ages map[string]struct{ first, last time.Time }

// next keeps a cause's age across a short gap: a controller reports "in progress" between two failed tries.
func (a ages) next(causes []Cause) ages {
	now := time.Now()
	for _, c := range causes {
		seen, ok := a[string(c.ID)+c.Subject]
		if !ok || now.Sub(seen.last) > 2*aWhile {
			seen.first = now
		}
		seen.last = now
		a[string(c.ID)+c.Subject] = seen
	}
	return a
}

func (a ages) of(c Cause) time.Duration { return time.Since(a[string(c.ID)+c.Subject].first) }

// Findings returns the causes as findings of one status.
func Findings(causes []Cause, status finding.Status) (findings finding.List) {
	for _, c := range causes {
		c.Status = status
		findings = append(findings, c.Finding)
	}
	return findings
}

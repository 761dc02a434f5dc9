package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

const (
	// quietFor keeps the normal hiccups of a start out of the progress lines.
	quietFor = 1500 * time.Millisecond
	// silenceNoted is when a wait with no visible cause says what it is waiting for.
	silenceNoted = 15 * time.Second
	// The time between two requests to try again grows from the first of these to the second.
	retryEvery, retryAtLeastEvery = 3 * time.Second, 15 * time.Second
	// askAfter is how long a controller may take to start by itself.
	askAfter = 10 * time.Second
	// betweenTries is how long a cause may be hidden while its controller tries again.
	betweenTries = 10 * time.Second
	// forgetAfter is when a cause that comes back counts as a new one.
	forgetAfter = 2 * time.Minute
)

// unanswered starts what a hop has seen if its controller ignores a request.
const unanswered = "it has not handled the request to reconcile; "

// Cause is a reason why Flux makes no progress.
type Cause struct {
	finding.Finding
	rule
	// subject is the object at fault. With the rule, it tells a lasting cause from a new one.
	subject string
	// normalFor is how long the same signs may show with nothing wrong.
	normalFor time.Duration
}

func cause(subject string, r rule, f finding.Finding) []Cause {
	return []Cause{{Finding: f, rule: r, subject: subject}}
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
	// Unmoved says that the controller has not started on the work, and may need to be asked.
	Unmoved bool
}

// Wait returns when the hop is done. A cause is named as soon as it shows, and ends the wait when its rule says so.
// The error is then a *finding.NotSyncing.
func (w *Watcher) Wait(ctx context.Context, hop Hop) error {
	// The ticks only age the causes; every look at the cluster comes from a watch.
	tick := time.NewTicker(500 * time.Millisecond)
	defer tick.Stop()
	start := time.Now()
	seen, retried, noted := history{ages: map[causeKey]age{}}, start, map[string]bool{}
	note := func(text string) {
		if !noted[text] {
			noted[text] = true
			w.progress.Notef("%s", text)
		}
	}
	retry := func(waited time.Duration) {
		retried = time.Now()
		limited, cancel := context.WithTimeout(ctx, min(betweenTries, w.timeout-waited))
		if hop.Retry(limited) != nil {
			note("could not ask " + hop.Actor + " to try again")
		}
		cancel()
	}

	for {
		status, causes, err := w.look(hop)
		if err != nil || status.Done {
			return err
		}
		seen.add(causes)
		for _, c := range causes {
			age := seen.ageOf(c)
			if age >= c.patience {
				return &finding.NotSyncing{Cause: c.Finding}
			}
			if age >= max(quietFor, c.normalFor) {
				note(c.Summary + " (waiting, because this may be temporary)")
			}
		}
		switch waited := time.Since(start); {
		case waited >= w.timeout:
			return w.timedOut(hop, status, seen.recent())
		case status.Unmoved && hop.Retry != nil && !w.NoRetries && time.Since(retried) >= askAfter:
			note(hop.Actor + " has not reacted to the commit, so fluxstrap asks it to reconcile")
			retry(waited)
		case waited >= silenceNoted && len(seen.recent()) == 0:
			note(fmt.Sprintf("still waiting for %s to %s: %s", hop.Actor, hop.Name, status.Seen))
		case hop.Retry != nil && !w.NoRetries && slices.ContainsFunc(status.Causes, seen.isAbnormal) &&
			time.Since(retried) >= min(max(retryEvery, waited/5), retryAtLeastEvery):
			retry(waited)
		}

		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.changed:
		case <-tick.C:
		}
	}
}

// look checks the hop once. A state that may be stale gives neither success nor a cause.
func (w *Watcher) look(hop Hop) (Status, []Cause, error) {
	state, err := w.state()
	switch {
	case apierrors.IsForbidden(err):
		return Status{}, nil, err
	case err != nil:
		return Status{Seen: "the state cannot be read: " + err.Error()}, nil, nil
	}
	status := hop.Check(state)
	if status.Done {
		return status, nil, nil
	}
	return status, slices.Concat(Outages(state, w.Controllers), status.Causes), nil
}

func (w *Watcher) timedOut(hop Hop, status Status, causes []Cause) error {
	waited := fmt.Sprintf("%s did not %s within %s", hop.Actor, hop.Name, w.timeout)
	if len(causes) > 0 {
		return &finding.NotSyncing{Cause: causes[0].With(waited)}
	}
	f := finding.SyncTimeout.Failf("%s", waited).With("last seen: "+status.Seen).
		Fixf("read its log (kubectl -n %s logs deploy/%s); if it is only slow, increase --timeout",
			w.root.Namespace, hop.Actor)
	if strings.HasPrefix(status.Seen, unanswered) {
		f.Fix += fmt.Sprintf("; if it has stopped working, restart it: kubectl -n %s rollout restart deploy/%s",
			w.root.Namespace, hop.Actor)
	}
	return &finding.NotSyncing{Cause: f}
}

// history adds up the time during which each cause was seen.
type history struct {
	ages map[causeKey]age
	// looked is the time of the last look.
	looked time.Time
	// latest are the last causes that had lasted longer than is normal, and latestAt is when they were seen.
	latest   []Cause
	latestAt time.Time
}

type causeKey struct {
	rule
	subject string
}

type age struct {
	total time.Duration
	last  time.Time
}

func (h *history) add(causes []Cause) {
	now := time.Now()
	for _, c := range causes {
		a := h.ages[causeKey{c.rule, c.subject}]
		switch {
		case now.Sub(a.last) > forgetAfter:
			a.total = 0
		case a.last.Equal(h.looked):
			a.total += now.Sub(a.last)
		}
		a.last = now
		h.ages[causeKey{c.rule, c.subject}] = a
	}
	h.looked = now
	abnormal := slices.DeleteFunc(slices.Clone(causes), func(c Cause) bool { return !h.isAbnormal(c) })
	if len(abnormal) > 0 {
		h.latest, h.latestAt = abnormal, now
	}
}

func (h *history) ageOf(c Cause) time.Duration { return h.ages[causeKey{c.rule, c.subject}].total }

func (h *history) isAbnormal(c Cause) bool { return h.ageOf(c) >= c.normalFor }

// recent returns the causes that show now, or that showed just before the present try.
func (h *history) recent() []Cause {
	if time.Since(h.latestAt) > betweenTries {
		return nil
	}
	return h.latest
}

// Findings returns the causes as findings of one status.
func Findings(causes []Cause, status finding.Status) (findings finding.List) {
	for _, c := range causes {
		c.Status = status
		findings = append(findings, c.Finding)
	}
	return findings
}

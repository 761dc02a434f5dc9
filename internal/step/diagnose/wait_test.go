package diagnose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	testTimeout = 5 * time.Minute
	briefly     = 10 * time.Second
	aWhile      = time.Minute
)

// recordProgress collects what is sent to a progress function.
func recordProgress[Event any, Progress ~func(Event)](progress *Progress) *[]string {
	var notes []string
	*progress = func(e Event) { notes = append(notes, fmt.Sprint(e)) }
	return &notes
}

// watcherOf returns a watcher that has no client, and always sees the given state and error.
func watcherOf(state State, err error) (w *Watcher, notes *[]string) {
	w = &Watcher{Controllers: []string{sourceController}, timeout: testTimeout}
	w.root = appliedKustomization("flux-system")
	w.state = func() (State, error) { return state, err }
	return w, recordProgress(&w.progress)
}

func failing(subject string, patience time.Duration) Status {
	c := Cause{subject: subject, rule: rule{"a test", patience}}
	c.Summary = subject + " is broken"
	return Status{Causes: []Cause{c}}
}

// phases maps a time since the start of a wait to the status that begins then.
type phases map[time.Duration]Status

// hop returns a hop whose status follows the phases, on the fake clock of synctest.
func (p phases) hop() Hop {
	start := time.Now()
	return Hop{Name: "fetch", Actor: sourceController, Check: func(State) Status {
		var current time.Duration
		for begins := range p {
			if begins <= time.Since(start) {
				current = max(current, begins)
			}
		}
		return p[current]
	}}
}

func TestWhenAWaitEnds(t *testing.T) {
	const second = time.Second
	done := Status{Done: true}
	for name, c := range map[string]struct {
		phases phases
		ends   time.Duration
		err    string
		notes  int
	}{
		"it is done already":       {phases{0: done}, 0, "", 0},
		"a certain fault":          {phases{0: failing("a", atOnce)}, 0, "a is broken", 0},
		"a fault that lasts":       {phases{0: failing("a", briefly)}, briefly, "a is broken", 1},
		"a short fault is silent":  {phases{0: failing("a", aWhile), second: done}, second, "", 0},
		"a longer fault is noted":  {phases{0: failing("a", aWhile), 9 * second: done}, 9 * second, "", 1},
		"a timeout with no cause":  {phases{}, testTimeout, sourceController, 1},
		"a timeout with one cause": {phases{0: failing("a", untilTimeout)}, testTimeout, "a is broken", 1},
		"another object starts at age zero": {
			phases{0: failing("a", briefly), 8 * second: failing("b", briefly)}, 8*second + briefly, "b is broken", 2,
		},
		"a fault that was excused starts at age zero": {
			phases{0: failing("a", untilTimeout), aWhile: failing("a", briefly)}, aWhile + briefly, "a is broken", 1,
		},
		"a timeout names a fault that the next try hides": {
			phases{0: failing("a", untilTimeout), testTimeout - 2*second: {}}, testTimeout, "a is broken", 1,
		},
		"a fault ages only while it is seen": {
			phases{0: failing("a", briefly), 4 * second: {}, 8 * second: failing("a", briefly)},
			briefly + 4500*time.Millisecond, "a is broken", 1,
		},
		"a fault that returns much later is new": {
			phases{0: failing("a", briefly), second: {}, 3 * aWhile: failing("a", briefly)},
			3*aWhile + briefly, "a is broken", 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, notes := watcherOf(healthyState(), nil)
				start := time.Now()
				err := w.Wait(t.Context(), c.phases.hop())
				if (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
					t.Errorf("got the error %v, want %q", err, c.err)
				}
				if time.Since(start) != c.ends || len(*notes) != c.notes {
					t.Errorf("it ended after %s with the notes %q, want %s and %d",
						time.Since(start), *notes, c.ends, c.notes)
				}
			})
		})
	}
}

func TestAWaitAlsoWatchesTheControllers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watcherOf(startingController(containerCrashed("OOMKilled", 3), backsOff), nil)
		err := w.Wait(t.Context(), phases{}.hop())
		if err == nil || !strings.Contains(err.Error(), "OOMKilled") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAStateThatCouldNotBeReadIsNeverASuccess(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no RBAC"))
	for readErr, ends := range map[error]time.Duration{forbidden: 0, errors.New("connection refused"): testTimeout} {
		synctest.Test(t, func(t *testing.T) {
			w, _ := watcherOf(healthyState(), readErr)
			start := time.Now()
			err := w.Wait(t.Context(), phases{0: {Done: true}}.hop())
			if err == nil || time.Since(start) != ends {
				t.Errorf("%v: got %v after %s", readErr, err, time.Since(start))
			}
		})
	}
}

func TestAWaitRetriesOnlyWhileItsCauseLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watcherOf(healthyState(), nil)
		hop := phases{0: failing("a", aWhile), 2*retryEvery + time.Second: {}, 4 * retryEvery: {Done: true}}.hop()
		retries := 0
		hop.Retry = func(context.Context) error {
			retries++
			return errors.New("a retry that fails does not end the wait")
		}
		err := w.Wait(t.Context(), hop)
		if err != nil || retries != 2 {
			t.Errorf("got %v after %d retries", err, retries)
		}
	})
}

func TestAWaitDoesNotRetryWhatIsStillNormalOrIfToldNotTo(t *testing.T) {
	for noRetries, normalFor := range map[bool]time.Duration{true: 0, false: aWhile} {
		synctest.Test(t, func(t *testing.T) {
			w, _ := watcherOf(healthyState(), nil)
			w.NoRetries = noRetries
			status := failing("a", untilTimeout)
			status.Causes[0].normalFor = normalFor
			hop := phases{0: status, briefly: {Done: true}}.hop()
			retried := false
			hop.Retry = func(context.Context) error {
				retried = true
				return nil
			}
			if err := w.Wait(t.Context(), hop); err != nil || retried {
				t.Errorf("with NoRetries %t: got %v, and a retry: %t", noRetries, err, retried)
			}
		})
	}
}

func TestACanceledWaitReturnsTheReason(t *testing.T) {
	interrupted := errors.New("interrupted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(interrupted)
	w, _ := watcherOf(healthyState(), nil)
	if err := w.Wait(ctx, phases{}.hop()); !errors.Is(err, interrupted) {
		t.Errorf("got %v", err)
	}
}

func TestAnApplyIsDoneOnlyAtTheWantedRevisionAndSpec(t *testing.T) {
	downloadFails := func(s *State) {
		s.Kustomizations[0].Status.Conditions = ready(metav1.ConditionFalse, fluxmeta.ArtifactFailedReason,
			"failed to download")
	}
	for name, c := range map[string]struct {
		change stateChange
		done   bool
		cause  string
	}{
		"applied": {func(*State) {}, true, ""},
		"an older revision": {
			func(s *State) { s.Kustomizations[0].Status.LastAppliedRevision = oldRevision }, false, "",
		},
		"an older spec": {func(s *State) { s.Kustomizations[0].Generation++ }, false, ""},
		"deleted":       {func(s *State) { s.Kustomizations = nil }, false, ""},
		"failed":        {rootFails, false, "sync.apply"},
		"no download":   {downloadFails, false, "sync.artifact"},
		"a later revision": {func(s *State) {
			s.Sources[0].Status.Artifact.Revision = "later"
			s.Kustomizations[0].Status.LastAppliedRevision = "later"
		}, true, ""},
		"failed at an older revision": {func(s *State) {
			rootFails(s)
			s.Kustomizations[0].Status.LastAttemptedRevision = oldRevision
		}, false, ""},
		"no download while source-controller restarts": {func(s *State) {
			downloadFails(s)
			s.Deployments[0].Status.AvailableReplicas = 0
		}, false, ""},
	} {
		state := healthyState()
		c.change(&state)
		w, _ := watcherOf(state, nil)
		status := w.ApplyHop("apply", SyncOf(w.root), headRevision).Check(state)
		var cause string
		for _, found := range status.Causes {
			cause += string(found.ID)
		}
		if status.Done != c.done || cause != c.cause {
			t.Errorf("%s: got %+v", name, status)
		}
	}
}

func TestEveryCauseIsShownWithinTwoSeconds(t *testing.T) {
	for _, r := range []rule{deploymentGone, credentialRejected, imageMissing, fetchFailed} {
		synctest.Test(t, func(t *testing.T) {
			w, notes := watcherOf(healthyState(), nil)
			err := w.Wait(t.Context(), phases{0: failing("a", r.patience), 2 * time.Second: {Done: true}}.hop())
			if err != nil || len(*notes) != 1 {
				t.Errorf("%s: got %v and the notes %q", r.name, err, *notes)
			}
		})
	}
}

// Each symptom lasts as long as it can on a healthy cluster, or for ever if it cannot pass.
func TestOnlyWhatCannotPassEndsAWaitEarly(t *testing.T) {
	const long = testTimeout - time.Second
	pullFails := func(message string) stateChange { return containerWaiting("ErrImagePull", message) }
	for name, c := range map[string]struct {
		state  State
		lasts  time.Duration
		failed bool
	}{
		"a scheduler that binds late":  {startingController(podWithoutNode, onFargate), long, false},
		"a volume that is provisioned": {startingController(podWithoutNode, withClaim), long, false},
		"a node that is added":         {startingController(podUnschedulable), long, false},
		"a registry that times out":    {startingController(pullFails("i/o timeout")), long, false},
		"a cache that misses once":     {startingController(pullFails("not found")), 12 * time.Second, false},
		"a new grant on the registry":  {startingController(pullFails("unauthorized")), 75 * time.Second, false},
		"a wait for the leader Lease":  {startingController(containerCrashed("Error", 4), runsAgain), long, false},
		"a network that is not up": {
			startingController(containerCrashed("Error", 4, "dial tcp: i/o timeout"), backsOff), long, false,
		},
		"a missing image":     {startingController(pullFails("not found")), 25 * time.Second, true},
		"a crash loop":        {startingController(containerCrashed("Error", 3, "bad flag"), backsOff), time.Second, true},
		"a stopped scheduler": {startingController(podWithoutNode, controlPlaneDown), 20 * time.Second, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			w, _ := watcherOf(c.state, nil)
			if err := w.Wait(t.Context(), phases{c.lasts: {Done: true}}.hop()); (err != nil) != c.failed {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

func TestNoCauseIsBlamedOnAStaleState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := watcherOf(startingController(deploymentDeleted), errors.New("connection refused"))
		if err := w.Wait(t.Context(), phases{}.hop()); err == nil || strings.Contains(err.Error(), "not installed") {
			t.Errorf("got %v", err)
		}
	})
}

package step

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

var errBroken = errors.New("broken")

// recorded returns a Run, and the changes that it reports.
func recorded() (*Run, *[]string) {
	var changes []string
	r := &Run{}
	r.Progress = func(e finding.Event) {
		if e.Kind == finding.Changed {
			changes = append(changes, e.Text)
		}
	}
	return r, &changes
}

func write(name string, err error) Step {
	return Step{Done: name, Do: func(context.Context, *Run) error { return err }}
}

func undoable(name string, err, undoErr error) Step {
	s := write(name, err)
	s.Undo = new(write("undo "+name, undoErr))
	return s
}

func TestAFailedRunIsUndone(t *testing.T) {
	a, b, fail := undoable("a", nil, nil), undoable("b", nil, nil), write("never", errBroken)
	for name, c := range map[string]struct {
		steps         []Step
		changes, kept string
	}{
		"not if it succeeds":               {[]Step{a, b}, "a, b", ""},
		"in reverse order":                 {[]Step{a, b, fail, write("later", nil)}, "a, b, undo b, undo a", ""},
		"with the step that failed":        {[]Step{a, undoable("b", errBroken, nil)}, "a, undo b, undo a", ""},
		"apart from what has no undo":      {[]Step{write("repository", nil), a, fail}, "repository, a, undo a", "repository"},
		"not after the point of no return": {[]Step{a, PointOfNoReturn(), b, fail}, "a, b", ""},
		"with no line for an empty write":  {[]Step{undoable("a", errUnchanged, errUnchanged), fail}, "", ""},
		"until an undo fails":              {[]Step{a, undoable("b", nil, errBroken), fail}, "a, b", ""},
	} {
		r, changes := recorded()
		failure := r.Do(t.Context(), c.steps...)
		kept := strings.Join(r.Kept, ", ")
		if err := r.Fail(t.Context(), failure); !errors.Is(err, failure) {
			t.Errorf("%s: the error %v became %v", name, failure, err)
		}
		if got := strings.Join(*changes, ", "); got != c.changes || kept != c.kept {
			t.Errorf("%s: got the changes %q, of which %q stay", name, got, kept)
		}
	}
}

func TestARunDoesNotPlanAgainAfterAFailedUndo(t *testing.T) {
	for undoErr, want := range map[error]bool{nil: true, errBroken: false} {
		r, _ := recorded()
		err := r.Fail(t.Context(), r.Do(t.Context(), undoable("a", nil, undoErr), write("push", ErrPlanAgain)))
		if errors.Is(err, ErrPlanAgain) != want {
			t.Errorf("undo returned %v, and the run %v", undoErr, err)
		}
	}
}

func TestAnInterruptLetsTheCurrentWriteFinish(t *testing.T) {
	for duration, want := range map[time.Duration][]string{
		interruptGrace / 2: {"slow", "undo slow"},
		interruptGrace * 2: {"started a step that may have taken effect (slow)", "undo slow"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			slow := undoable("slow", nil, nil)
			slow.Do = func(ctx context.Context, _ *Run) error {
				interrupt()
				select {
				case <-time.After(duration):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			r, changes := recorded()
			err := r.Fail(ctx, r.Do(ctx, slow, write("next", nil)))
			if !errors.Is(err, context.Canceled) || !slices.Equal(*changes, want) {
				t.Errorf("a write of %s: got %q and %v", duration, *changes, err)
			}
		})
	}
}

func TestOnlyAListThatWritesNeedsTheLease(t *testing.T) {
	var steps List
	steps.Add(Sync, Step{}, PointOfNoReturn())
	if len(steps) != 1 || steps.Writes() || steps.Permissions() != nil {
		t.Errorf("a list with no write: got %+v", steps)
	}
	steps.Add(Cleanup, write("a", nil))
	if !steps.Writes() || steps.Permissions() == nil || len(steps.In(Cleanup)) != 1 {
		t.Errorf("a list with a write: got %+v", steps)
	}
}

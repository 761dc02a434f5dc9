package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// ErrPlanAgain says that what the plan was based on has changed.
var ErrPlanAgain = errors.New("the cluster or its path in Git changed while this run was planning")

// ErrNextStage says that a run has done one stage of its work, and must plan the next.
var ErrNextStage = fmt.Errorf("the next stage must be planned: %w", ErrPlanAgain)

// errUnchanged is how a step says that it had nothing to change after all.
var errUnchanged = errors.New("nothing was changed")

// interruptGrace is how long a write may go on after an interrupt, so that the run knows whether it happened.
const interruptGrace = 10 * time.Second

// Run carries out the steps of one plan, and remembers what it would have to take back.
type Run struct {
	clients.Set
	// Head is the branch, as last seen or pushed.
	Head *gitrepo.Snapshot
	// Timings are those of the fetch and the apply that the run waited for.
	Timings diagnose.Timings
	// ShowKey shows a public key for a person to register.
	ShowKey func(key, instruction string)
	// Kept has the progress lines of the changes that cannot be taken back.
	Kept []string

	undo []Step
	// final says that the run has passed its point of no return.
	final bool
	// suspended is the Kustomization that this run has suspended and not resumed.
	suspended types.NamespacedName
	// stopped says that this run has stopped the controllers and has not started them again.
	stopped bool
	// detail is what a step adds to its progress line, and knows only after it has run.
	detail   string
	watcher  *diagnose.Watcher
	revision string
}

// Do runs steps in order, and stops at the first error. After an error, call Fail.
func (r *Run) Do(ctx context.Context, steps ...Step) error {
	for _, s := range steps {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if s.Starting != "" {
			r.Progress.Startf("%s", s.Starting)
		}
		var err error
		if s.Done == "" {
			err = s.Do(ctx, r)
		} else {
			err = r.write(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) write(ctx context.Context, s Step) error {
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, cancel) })()

	if s.Undo != nil && !r.final {
		r.undo = append(r.undo, *s.Undo)
	}
	r.detail = ""
	err := s.Do(writing, r)
	switch {
	case errors.Is(err, errUnchanged):
		return nil
	case err != nil && ctx.Err() != nil:
		r.Progress.Changef("started a step that may have taken effect (%s)", cmp.Or(s.Starting, s.Done))
	case err == nil:
		r.Progress.Changef("%s%s", s.Done, r.detail)
		if s.Undo == nil {
			r.Kept = append(r.Kept, s.Done)
		}
	}
	return err
}

// Fail undoes, in reverse order, the steps of a run that has not passed its point of no return.
// It returns err, with the reason if that fails too.
func (r *Run) Fail(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	ctx, cancel := finding.CleanupContext(ctx)
	defer cancel()
	slices.Reverse(r.undo)
	if failure := r.Do(ctx, r.undo...); failure != nil {
		// The run must not plan again on top of a change that it could not take back.
		err = errors.Join(withoutRetry(err), fmt.Errorf("undoing the run: %w", failure))
	}
	if r.stopped {
		r.Progress.Notef("Flux's controllers are still stopped, and the workloads keep running; " +
			"run the same command again to finish the upgrade")
	} else if r.suspended.Name != "" {
		r.Progress.Notef("Kustomization %s is still suspended, so Flux applies nothing; "+
			"run the same command again to finish", r.suspended)
	}
	return err
}

func withoutRetry(err error) error {
	if errors.Is(err, ErrPlanAgain) {
		return errors.New(err.Error())
	}
	return err
}

// PointOfNoReturn marks the moment after which a failed run is not undone. The next run finishes it instead.
func PointOfNoReturn() Step {
	return Step{Do: func(_ context.Context, r *Run) error {
		r.undo, r.final = nil, true
		return nil
	}}
}

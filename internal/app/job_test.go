package app

import (
	"errors"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

var errBroken = errors.New("the server broke")

func breakRepository(w *fixture.World) { w.Commit(fixture.Files{fixture.Path + "/bad.yaml": "a: ["}) }

func TestWhatFollowsAFailedStep(t *testing.T) {
	t.Parallel()
	refusal := finding.Refuse(finding.ClusterPermissions.Failf("the write was denied"))
	for name, c := range map[string]struct {
		// failures has the error of each step the first time that it runs.
		failures map[string]error
		events   string
		code     int
		says     string
	}{
		"no failure": {events: aWholeRun},
		"an error before the point of no return": {
			failures: map[string]error{"push": errBroken},
			events:   "read lock key push undo unlock", code: 1, says: "the server broke",
		},
		"a failed step is undone too, since it may have taken effect": {
			failures: map[string]error{"key": errBroken},
			events:   "read lock key undo unlock", code: 1, says: "the server broke",
		},
		"an error after the point of no return": {
			failures: map[string]error{"apply": errBroken},
			events:   "read lock key push apply unlock", code: 1, says: "the server broke",
		},
		"a refusal that is undone": {
			failures: map[string]error{"push": refusal},
			events:   "read lock key push undo unlock", code: 3, says: "All changes were undone.",
		},
		"a refusal whose undo fails does not promise that nothing changed": {
			failures: map[string]error{"push": refusal, "undo": errBroken},
			events:   "read lock key push undo unlock", code: 1, says: "undoing the run: the server broke",
		},
		"a refusal after a change that stays names that change": {
			failures: map[string]error{"apply": refusal},
			events:   "read lock key push apply unlock", code: 1, says: "these changes were not undone: the push",
		},
		"a refusal of the Lease": {
			failures: map[string]error{"lock": refusal},
			events:   "read lock", code: 3, says: "Nothing was changed.",
		},
		"a branch that has moved": {
			failures: map[string]error{"push": step.ErrPlanAgain},
			events:   "read lock key push undo unlock " + aWholeRun, says: "planning again",
		},
		"no second plan on top of a failed undo": {
			failures: map[string]error{"push": step.ErrPlanAgain, "undo": errBroken},
			events:   "read lock key push undo unlock", code: 1, says: "undoing the run",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.at = func(_, event string) error {
				defer delete(c.failures, event)
				return c.failures[event]
			}
			a := s.app(minimal)
			s.ends(a, s.install(a), c.code, c.says)
			s.saw("", c.events)
		})
	}
}

func TestARefusedPlanWritesNothing(t *testing.T) {
	s := newSite(t)
	breakRepository(s.world())
	a := s.app(minimal)
	s.ends(a, s.install(a), 3, "bad.yaml", "Nothing was changed.")
	s.saw("", "read")
}

func TestARunWithNothingToChangeTakesNoLease(t *testing.T) {
	s := newSite(t)
	s.world().Install(minimal)
	a := s.app(minimal)
	s.ends(a, s.install(a), 0)
	s.saw("", "read finish")
}

func TestARunThatWaitedForTheLeasePlansAgain(t *testing.T) {
	s := newSite(t)
	s.contested = 1
	s.once("", "lock", func() error { // the other run does the work
		s.world().Install(minimal)
		return nil
	})
	a := s.app(minimal)
	s.ends(a, s.install(a), 0, "planning again")
	s.saw("", "read lock unlock read finish")
}

func TestASecondPlanIsCheckedLikeTheFirst(t *testing.T) {
	s := newSite(t)
	s.once("", "apply", func() error {
		breakRepository(s.world())
		return step.ErrPlanAgain
	})
	a := s.app(minimal)
	s.ends(a, s.install(a), 1, "bad.yaml", "these changes were not undone: the push")
	s.saw("", "read lock key push apply unlock read")
}

func TestTheLimitOnPlans(t *testing.T) {
	t.Parallel()
	const lost = "read lock unlock "
	t.Run("the last plan may succeed", func(t *testing.T) {
		s := newSite(t)
		s.contested = maxPlans - 1
		a := s.app(minimal)
		s.ends(a, s.install(a), 0)
		s.saw("", strings.Repeat(lost, maxPlans-1)+aWholeRun)
	})
	t.Run("there is none after it", func(t *testing.T) {
		s := newSite(t)
		s.contested = maxPlans
		a := s.app(minimal)
		s.ends(a, s.install(a), 1, "changed 8 times during this run")
		s.saw("", strings.TrimSpace(strings.Repeat(lost, maxPlans)))
	})
}

func TestCommandsThatOnlyRead(t *testing.T) {
	t.Parallel()
	const dryRun = "This was a dry run. Nothing was changed."
	withExitCode := func(a *App) error { return a.DryRun(t.Context(), true) }
	preflight := func(a *App) error { return a.Preflight(t.Context()) }
	uninstall := func(a *App) error { return a.Uninstall(t.Context(), plan.Removal{}, true) }
	for name, c := range map[string]struct {
		installed bool
		run       func(*App) error
		code      int
		says      string
	}{
		"install --dry-run":             {run: func(a *App) error { return a.DryRun(t.Context(), false) }, says: dryRun},
		"--exit-code with a change":     {run: withExitCode, code: 6, says: dryRun},
		"--exit-code with no change":    {installed: true, run: withExitCode, says: "Nothing to change."},
		"preflight":                     {run: preflight, says: "No check failed."},
		"uninstall --dry-run":           {installed: true, run: uninstall, says: dryRun},
		"uninstall on an empty cluster": {run: uninstall, says: "There is nothing to remove."},
		"rotate --dry-run": {
			installed: true, run: func(a *App) error { return a.Rotate(t.Context(), true) }, says: dryRun,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			if c.installed {
				s.world().Install(minimal)
			}
			a := s.app(minimal)
			s.ends(a, c.run(a), c.code, c.says)
			s.saw("", "read")
		})
	}
}

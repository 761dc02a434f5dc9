package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/app/bootstrap"
	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// maxPlans is how often a run plans before it gives up, because others keep changing things.
const maxPlans = 8

// A job is an install, a rotation or an uninstall on one cluster.
type job struct {
	*App
	command

	observed *observe.Observer
	// plan is nil until the job has planned, and again when it must plan once more.
	plan *plan.Plan
	// agreed has the questions that the user has answered with yes.
	agreed []string
	// kept lists the changes that stay even if the job is refused later.
	kept   []string
	merged bool
	// pushed says that the job has pushed a commit.
	pushed bool
}

// command is the part of a job that differs between install, rotate and uninstall.
type command struct {
	// makePlan observes, plans and checks. It shows the findings and the plan.
	makePlan func(*job, context.Context) error
	// rotates is what the job replaces, if it does nothing else.
	rotates string
	// review, if set, gets the commit merged where the config asks for a pull request.
	review func(*job, context.Context) error
	// finish follows the steps, once the Lease is released.
	finish func(*job, context.Context, *step.Run) error
}

// run is the loop of every command that writes: plan, ask, write,
// and plan again if something else has changed meanwhile.
func (j *job) run(ctx context.Context) error {
	for range maxPlans {
		if err := j.prepare(ctx); err != nil {
			return err
		}
		if err := j.confirm(ctx, j); err != nil {
			return j.withKeptChanges(err)
		}
		switch err := j.execute(ctx); {
		case errors.Is(err, step.ErrNextStage):
			j.progress().Notef("this stage is done; planning the next one")
		case errors.Is(err, step.ErrPlanAgain):
			j.progress().Notef("the cluster or the repository changed since the plan was made; planning again")
		default:
			j.showWayBack(err)
			return j.withKeptChanges(err)
		}
		j.plan = nil
	}
	return fmt.Errorf("the cluster or its folder in Git changed %d times during this run; run the command again", maxPlans)
}

// showWayBack names the command that takes back an upgrade which has failed after its push.
func (j *job) showWayBack(err error) {
	version := j.plan.WayBack()
	isInGit := j.pushed || j.plan.Installed.Version() == j.plan.Upgrade.To
	if err != nil && isInGit && version != "" {
		j.progress().Notef("to go back to Flux %s, run with the same config and context: fluxstrap install --rollback",
			version)
	}
}

// prepare plans, unless the job has a plan.
func (j *job) prepare(ctx context.Context) error {
	if j.plan != nil {
		return nil
	}
	j.Out.ForgetFindings()
	return j.withKeptChanges(j.makePlan(j, ctx))
}

// execute carries out the plan. What needs a person comes first, and ends with step.ErrPlanAgain.
func (j *job) execute(ctx context.Context) error {
	if err := j.newRun().Do(ctx, j.plan.Steps.In(step.Prepare)...); err != nil {
		return err
	}
	if j.review != nil {
		if err := j.review(j, ctx); err != nil {
			return err
		}
	}
	if err := j.awaitKey(ctx); err != nil {
		return err
	}
	run := j.newRun()
	write := func(ctx context.Context, waited bool) error {
		if waited {
			return step.ErrPlanAgain
		}
		ctx, cancel := context.WithCancel(ctx) // ends the watches
		defer cancel()
		return j.settle(ctx, run, bootstrap.Run(ctx, run, j.plan.Steps))
	}
	var err error
	if j.plan.Empty() {
		err = write(ctx, false)
	} else {
		err = j.Backend.Hold(ctx, run, write)
	}
	if err != nil {
		return err
	}
	return j.finish(j, ctx, run)
}

// awaitKey runs the steps in which a person registers a key, if the plan has any.
func (j *job) awaitKey(ctx context.Context) error {
	run := j.newRun()
	return j.settle(ctx, run, run.Do(ctx, j.plan.Steps.In(step.Manual)...))
}

func (j *job) newRun() *step.Run {
	return &step.Run{Set: j.observed.Clients, Head: j.plan.Commit.Base, ShowKey: j.Out.PublicKey}
}

// settle undoes a run that failed, and notes what stays of it.
func (j *job) settle(ctx context.Context, run *step.Run, err error) error {
	j.kept = append(j.kept, run.Kept...)
	j.pushed = j.pushed || run.Head != nil && run.Head.Commit() != j.plan.Commit.Base.Commit()
	return run.Fail(ctx, err)
}

// withKeptChanges keeps a refusal from promising that nothing is left changed.
func (j *job) withKeptChanges(err error) error {
	_, refused := errors.AsType[*finding.Refusal](err)
	if len(j.kept) == 0 || !refused && !errors.Is(err, report.ErrDeclined) {
		return err
	}
	return errors.Join(err, fmt.Errorf("these changes were not undone: %s", strings.Join(j.kept, "; ")))
}

// check shows the target and the findings of a plan, and keeps the plan if no check fails.
func (j *job) check(ctx context.Context, p *plan.Plan, version string, findings finding.List) error {
	j.hidePlannedSecrets(&p.Desired)
	j.showTarget(j.observed.State, version)
	if err := j.judge(ctx, findings); err != nil {
		return err
	}
	j.plan = p
	return nil
}

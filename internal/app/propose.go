package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/app/review"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// proposes reports whether the job's commit must be merged before anything else is done.
func (j *job) proposes() bool { return j.Config.PullRequest && j.plan.Commits() }

// proposeAlone gets the job's commit merged, in a pull request of its own.
func (j *job) proposeAlone(ctx context.Context) error {
	branch := review.Branch(j.observed.State.Target.Branch, j.plan.Layout, nil)
	if !j.proposes() {
		j.noteObsolete(ctx, branch)
		return nil
	}
	request, err := openRequest(ctx, branch, []*job{j}, []render.Layout{j.plan.Layout})
	if err != nil {
		return err
	}
	if err := request.AwaitMerge(ctx); err != nil {
		return err
	}
	j.noteMerged()
	return step.ErrPlanAgain // a reviewer may have changed the request
}

// openRequest puts the commits of jobs on one branch of one repository into one pull request.
func openRequest(ctx context.Context, branch string, jobs []*job, folders []render.Layout) (*review.Request, error) {
	proposal := review.Proposal{Branch: branch, Folders: folders}
	var printers []*report.Printer
	for _, j := range jobs {
		proposal.Commits, printers = append(proposal.Commits, j.plan.Commit), append(printers, j.Out)
	}
	proposal.Body = report.Proposal(printers)
	request, err := review.Open(ctx, jobs[0].observed.Clients, jobs[0].Config, proposal)
	if err != nil {
		return nil, err
	}
	for _, j := range jobs {
		j.Out.PullRequest(report.PullRequest{Number: request.Number, URL: request.URL, Branch: branch})
	}
	return request, nil
}

func (j *job) noteMerged() { j.merged, j.kept = true, append(j.kept, "the merged commit") }

func (j *job) noteObsolete(ctx context.Context, branch string) {
	if !j.Config.PullRequest || j.merged {
		return
	}
	if url := review.Obsolete(ctx, j.observed.Clients, j.plan.Commit.Base, branch); url != "" {
		j.progress().Notef("%s is still open, but this run has no change to propose; close it if you do not need it",
			url)
	}
}

package bootstrap

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
)

// ReconcileRepository does all that happens on the forge before the push.
func (r *run) ReconcileRepository(ctx context.Context) error {
	cfg, repo := r.Config, r.Target.Repo
	if r.plan.CreateRepo {
		if err := r.Forge.Create(ctx, cfg.Personal, cfg.Private == nil || *cfg.Private); err != nil {
			return refusal(err, finding.RepoAccess.Failf("%s could not be created", repo).
				Fixf("the token needs Administration: read and write on all of the owner's repositories; if the name is taken, it needs to be granted that one"))
		}
		r.lasting = true
		r.Progress.Changef("created %s", repo)
	}
	if err := r.register(ctx); err != nil {
		return err
	}
	if private := r.plan.SetPrivate; private != nil {
		if err := r.Forge.SetPrivate(ctx, *private); err != nil {
			return fmt.Errorf("changing the visibility of %s: %w", repo, err)
		}
		r.lasting = true
		r.Progress.Changef("set private to %t on %s", *private, repo)
	}
	for _, grant := range r.plan.Grants {
		// As with the flux CLI, a team is not worth failing an install for.
		if err := r.Forge.Grant(ctx, grant); err != nil {
			r.Progress.Notef("could not give team %s access: %v", grant.Team, err)
		} else {
			r.lasting = true
			r.Progress.Changef("gave team %s %s access", grant.Team, grant.Permission)
		}
	}
	return nil
}

// refusal turns a no from GitHub into a finding. Any other error stays as it is.
func refusal(err error, f finding.Finding) error {
	if answer := (&forge.Error{}); errors.As(err, &answer) {
		return finding.Refuse(f.With(answer.Message))
	}
	return fmt.Errorf("%s: %w", f.Summary, err)
}

package step

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// The steps that change a repository's settings on the Git host.

func onHost(action, format string, args ...any) []Change {
	return []Change{{Place: OnGitHost, Action: action, Subject: fmt.Sprintf(format, args...)}}
}

// refusal turns a rejection by the Git host into a finding. Any other error stays an error.
func refusal(err error, f finding.Finding) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[*forge.Error](err)
	switch {
	case errors.Is(err, forge.ErrRateLimited):
		return finding.Refuse(f.With(err.Error()).Fixf("run again after that time"))
	case answered && !errors.Is(err, hostretry.ErrHostFailed): // after a server error, the write may have happened
		return finding.Refuse(f.With(answer.Message))
	}
	return wrap(err, "%s", f.Summary)
}

// wrap adds the action to an error, if there is one. If the Git host failed, it adds what to do.
func wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), hostretry.WithAdvice(err))
}

// CreateRepository creates the repository.
func CreateRepository(repo config.Repo, personal bool, visibility config.Visibility) Step {
	return Step{
		Changes: onHost("create", "the repository"),
		Done:    "created " + repo.String(),
		Do: func(ctx context.Context, r *Run) error {
			failed := finding.RepoAccess.Failf("%s could not be created", repo).
				Fixf("use a token with %s; if the name is taken, give the token access to that repository",
					r.Provider.Needs.Create)
			return refusal(r.Forge.Create(ctx, personal, visibility), failed)
		},
	}
}

// SetVisibility changes who can see the repository.
func SetVisibility(repo config.Repo, visibility config.Visibility) Step {
	return Step{
		Changes: onHost("update", "the repository, to be %s", visibility),
		Done:    fmt.Sprintf("made %s %s", repo, visibility),
		Do: func(ctx context.Context, r *Run) error {
			return wrap(r.Forge.SetVisibility(ctx, visibility), "changing the visibility of %s", repo)
		},
	}
}

// GrantTeam gives a team access. As with the flux CLI, a failure does not stop the run.
func GrantTeam(grant forge.Grant) Step {
	return Step{
		Changes: onHost("grant", "%s to team %s", grant.Permission, grant.Team),
		Done:    fmt.Sprintf("gave team %s %s access", grant.Team, grant.Permission),
		Do: func(ctx context.Context, r *Run) error {
			if err := r.Forge.Grant(ctx, grant); err != nil {
				r.Progress.Notef("could not give team %s access: %v", grant.Team, err)
				return errUnchanged
			}
			return nil
		},
	}
}

// AddWebhook registers a webhook.
func AddWebhook(hook forge.Hook) Step {
	return Step{
		Changes: onHost("create", "a webhook to %s", hook.URL),
		Done:    "added the webhook",
		Do: func(ctx context.Context, r *Run) error {
			err := r.Forge.AddHook(ctx, hook)
			if forge.Denied(err) {
				return wrap(err, "adding the webhook, which needs a token with %s", r.Provider.Needs.Webhooks)
			}
			return wrap(err, "adding the webhook")
		},
	}
}

// DeleteWebhook removes a webhook.
func DeleteWebhook(hook forge.Hook) Step {
	return Step{
		Changes: onHost("delete", "the webhook to %s", hook.URL),
		Done:    "deleted the old webhook",
		Do: func(ctx context.Context, r *Run) error {
			return wrap(r.Forge.DeleteHook(ctx, hook), "deleting the old webhook")
		},
	}
}

// InFormerRepository runs a step in the repository that the cluster has left. The move has worked by then,
// so a failure only says what is left.
func InFormerRepository(repo config.Repo, s Step) Step {
	do, what := s.Do, s.Changes[0].Subject
	s.Changes[0].Subject += fmt.Sprintf(" of %s, once the cluster syncs from the new repository", repo)
	s.Done += " of " + repo.String()
	s.Do = func(ctx context.Context, r *Run) error {
		there := *r
		there.Forge = r.FormerForge
		if err := do(ctx, &there); err != nil {
			r.Progress.Notef("%s stays in %s, so delete it yourself: %v", what, repo, err)
			return errUnchanged
		}
		return nil
	}
	return s
}

package step

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// NewDeployToken is a deploy token that a run creates. Its steps share it, since only the Git host's answer has
// its password.
type NewDeployToken struct {
	Plan    creds.Plan
	created forge.DeployToken
}

// Create creates the token through the Git host's API.
func (t *NewDeployToken) Create() Step {
	return Step{
		Changes: onHost("create", "a read-only deploy token (%s)", t.Plan.Why),
		Done:    "created a deploy token",
		Do: func(ctx context.Context, r *Run) (err error) {
			t.created, err = r.Forge.AddToken(ctx, t.Plan.NewDeployToken)
			return refusal(err, finding.CredentialKeys.Failf("the deploy token could not be created").
				Fixf("use a token with %s", r.Provider.Needs.Keys))
		},
		Undo: &Step{
			Done: "deleted the new deploy token again",
			Do: func(ctx context.Context, r *Run) error {
				if t.created.ID == 0 {
					return errUnchanged
				}
				return wrap(r.Forge.DeleteToken(ctx, t.created), "deleting the new deploy token %s", t.created.Username)
			},
		},
	}
}

// Test reads the repository with the token, as the cluster will.
func (t *NewDeployToken) Test() Step {
	return Step{Do: func(ctx context.Context, r *Run) error {
		err := r.GitAs(t.created.Username, forge.Fixed(t.created.Value)).CanRead(ctx)
		if gitrepo.Denied(err) {
			return finding.Refuse(finding.CredentialUsable.Failf("the new deploy token cannot read the repository").
				With(gitrepo.Reason(err)...).
				Fixf("ask the Git host's administrator whether deploy tokens are allowed; or use --auth deploy-key"))
		}
		return wrap(err, "testing the new deploy token")
	}}
}

// Store writes the token to the Git Secret.
func (t *NewDeployToken) Store() Step {
	// The planned step has the right lines and permissions, and only a placeholder for the token.
	const note = ", to contain the deploy token"
	planned := WriteSecret(t.Plan.Before, t.Plan.During, note)
	var actual Step
	planned.Do = func(ctx context.Context, r *Run) error {
		actual = WriteSecret(t.Plan.Before, t.Plan.WithDeployToken(t.created), note)
		return actual.Do(ctx, r)
	}
	planned.Undo.Do = func(ctx context.Context, r *Run) error { return actual.Undo.Do(ctx, r) }
	return planned
}

// DeleteDeployToken removes a deploy token. The note completes its line in the plan.
func DeleteDeployToken(token forge.DeployToken, note string) Step {
	return Step{
		Changes: onHost("delete", "deploy token %q%s", token.Name, note),
		Done:    "deleted deploy token " + token.Username,
		Do: func(ctx context.Context, r *Run) error {
			return wrap(r.Forge.DeleteToken(ctx, token), "deleting deploy token %q", token.Name)
		},
	}
}

package plan

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// ForRekey plans a new age key. The user has it before the cluster does, and the cluster has it before Git needs it.
// The old key goes last, and is saved first: the cluster may have its only copy, and Git's history needs it.
func ForRekey(ctx context.Context, cfg *config.Config, s *state.State, server Server) (*Plan, error) {
	want, err := desire.WithNewAgeKey(ctx, cfg, s, server.Sources)
	if err != nil {
		return nil, err
	}
	r, p := &run{server, cfg, s}, newPlan(want, s)
	p.Commit.Subject, p.Commit.Path = "Replace the age key of "+render.Dotted(p.Layout.Path), "."
	p.Commit.Author = GuardedAuthor(ctx, r.Cluster, s)
	k := p.Rekey
	if k == nil {
		return p, nil
	}
	if k.IsMade {
		p.Steps.Add(step.Prepare, step.SaveAgeKey(cfg.AgeKeyFile, "the new age key", k.New))
	}
	p.Steps.Add(step.Prepare, step.SaveAgeKey(cfg.AgeKeyFile+".previous", "the old age key", k.Old))
	for _, secret := range k.Secrets { // before a pull request is opened, since it may be merged at any time
		p.Steps.Add(step.Prepare, step.AddAgeKey(secret, k.New, k.Old))
	}
	p.Steps.Add(step.Sync, step.Push(p.Commit), step.PointOfNoReturn())
	p.Steps.Add(step.Fetch, step.AwaitFetch(step.Watch{Root: p.Root}))
	p.Steps.Add(step.Apply, step.AwaitApply(p.Root, true, nil), step.AwaitDecrypted(p.Root, k.Decrypters))
	p.Steps.Add(step.Apply, step.ConfirmFiles(p.Commit))
	for _, secret := range k.Secrets {
		p.Steps.Add(step.Cleanup, step.RemoveAgeKey(secret, k.Old))
	}
	askPermissions(ctx, r, p)
	return p, nil
}

package desire

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Rollback is what a run takes back.
type Rollback struct {
	// Reverted are the commits that changed Flux's version, the newest first.
	Reverted []string
	// Kept are the files of those commits that stay, because somebody has changed them since or another cluster
	// needs them. They get only the API versions that the earlier Flux needs.
	Kept []string
}

// rollBack describes an ordinary install on the files as they are after a revert, and adds the revert to its commit.
func rollBack(ctx context.Context, cfg *config.Config, s *state.State, sources Sources) (Desired, error) {
	r, now := start(cfg, s, sources)
	now.Source, now.Root = now.Installed.Sync.Source, now.Installed.Sync.Root
	way, err := findWayBack(ctx, r, &now)
	if refusal, isRefused := errors.AsType[*finding.Refusal](err); isRefused {
		now.Note(refusal.Findings...)
		return now, loadAsIs(ctx, r, &now)
	}
	if err != nil {
		return now, err
	}
	restored, rollback, err := way.restore(ctx, r, &now)
	if err != nil {
		return now, err
	}

	reverted, options := *s, *cfg
	reverted.Repo.Head.Value = now.Base.With(restored)
	options.Version = ""
	d, err := forward(ctx, &options, &reverted, sources)
	if err != nil {
		return d, err
	}
	if way.instance != nil && d.Operator == nil {
		d.Note(finding.FluxRollback.
			Failf("the kustomization file of %s would not list the saved FluxInstance", d.Layout.Path).
			Fixf("add the FluxInstance from the backup to the repository yourself, and run fluxstrap install --force"))
	}
	maps.Copy(restored, d.Edits)
	d.Base, d.Edits, d.Installed, d.Rollback = now.Base, now.Base.Changes(restored), now.Installed, rollback
	maps.DeleteFunc(d.Conversion.Rewritten, func(file string, _ []string) bool { return d.Edits[file] == nil })
	if d.Tree == nil || now.Root == nil || now.Source == nil || way.instance != nil {
		return d, nil
	}
	// A file that stays may have a patch for the newer version of an object whose file goes back.
	before, err := r.load(ctx, &now, now.Layout.Dir())
	if err == nil {
		refuseRewrite(&d, upgrade.Pass{Refused: changedObjects(before, d.Tree, d.Tree.Flux.InFolder)})
	}
	return d, err
}

// restore reverts the commits, the newest first. It takes a file back only if it is still as the commit left it.
// Outside Flux's folder, it takes back only a conversion: the commit may be somebody's pull request with more in it.
func (w wayBack) restore(ctx context.Context, r *request, d *Desired) (gitrepo.Edits, *Rollback, error) {
	restored, rollback := gitrepo.Edits{}, &Rollback{}
	if w.instance != nil {
		restored[path.Join(d.Layout.Path, "flux-instance.yaml")] = w.instance
	}
	var neighbours []*neighbour
	if w.upgrades != nil && d.Source != nil {
		var err error
		if neighbours, err = findNeighbours(ctx, r, d); err != nil {
			return nil, nil, err
		}
	}
	for _, u := range w.upgrades {
		rollback.Reverted = append(rollback.Reverted, u.after.Commit())
		for _, file := range u.after.Differences(u.before) {
			old, converted := u.before.Content(file), u.after.Content(file)
			isGenerated := file == d.Layout.File(render.ComponentsFile)
			cannotRead := func(n *neighbour) bool { return n.Inputs[file] && !n.APIs.CanRead(old) }
			switch {
			case !isGenerated && !upgrade.IsConversion(old, converted):
			case !bytes.Equal(d.Base.With(restored).Content(file), converted), slices.ContainsFunc(neighbours, cannotRead),
				isGenerated && !render.SameOptions(old, converted, d.Layout.Namespace):
				rollback.Kept = append(rollback.Kept, file)
			default:
				restored[file] = old
			}
		}
	}
	file := d.Layout.File(render.ComponentsFile)
	if !slices.Contains(rollback.Kept, file) {
		return restored, rollback, nil
	}
	// Its options have changed, so it is generated for the earlier version with today's options.
	rollback.Kept = slices.DeleteFunc(rollback.Kept, func(kept string) bool { return kept == file })
	earlier := *d
	earlier.Components.Version, earlier.Edits = w.version, gitrepo.Edits{file: {}}
	if !flux.Has(w.version, flux.ExternalArtifacts) {
		earlier.Components.Components = flux.Without(earlier.Components.Components, []string{flux.SourceWatcher})
	}
	checkHandEdits(ctx, r, &earlier)
	if err := earlier.Findings.Waive(r.cfg.Allow).Err(); err != nil {
		return nil, nil, err
	}
	content, err := r.Releases.Generate(ctx, earlier.Components)
	restored[file] = []byte(content)
	return restored, rollback, err
}

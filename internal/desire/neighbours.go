package desire

import (
	"context"
	"path"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A neighbour is another cluster that follows the same branch, as the repository describes it.
type neighbour struct {
	upgrade.Neighbour
	load func(context.Context, model.Files) (*model.Tree, error)
	// tree is its build before the rewrite.
	tree *model.Tree
	// changed lists what the rewrite would still change for it.
	changed []string
}

func findNeighbours(ctx context.Context, r *request, d *Desired) (neighbours []*neighbour, err error) {
	t := &r.state.Target
	roots, err := model.Roots(d.Base)
	if err != nil {
		return nil, err
	}
	// Another cluster may reach the repository through another host name, such as that of a mirror or a proxy.
	sameRepo := func(url string) bool {
		return t.Is(url) || model.SameName(url, t.Repo.HTTPS()) || model.SameName(url, d.Source.Spec.URL)
	}
	for _, root := range roots {
		source := root.Source
		onBranch := sameRepo(source.Spec.URL) && render.Pin(source) == "" && render.Branch(source) == t.Branch
		// An artifact or a bucket that has one of this repository's folders is probably built from this branch.
		packaged := source.Kind != sourcev1.GitRepositoryKind && model.HasFolder(d.Base, root.Path())
		if !onBranch && !packaged || root.Path() == d.Layout.Path {
			continue
		}
		n := &neighbour{load: func(ctx context.Context, files model.Files) (*model.Tree, error) {
			return model.Load(ctx, files, root, model.Inputs{SameRepo: sameRepo, Lenient: true})
		}}
		n.Path, n.Version, n.APIs, n.Inputs = root.Path(), root.Version, apisOfRoot(ctx, r, d, root), map[string]bool{}
		n.tree, err = n.load(ctx, d.Base)
		if err != nil {
			return nil, err
		}
		for _, b := range n.tree.Builds() {
			for _, input := range b.Inputs {
				n.Inputs[input] = true
			}
		}
		neighbours = append(neighbours, n)
	}
	return neighbours, nil
}

// apisOfRoot returns the APIs of another cluster's Flux. They are empty, and so limit nothing, if a FluxInstance
// selects a version that is not older than the new release.
func apisOfRoot(ctx context.Context, r *request, d *Desired, root model.Root) upgrade.APIs {
	if root.Instance == nil { // a file that cannot be read describes no cluster that works
		objects, _ := render.Objects(d.Base, path.Join(path.Dir(root.File), render.ComponentsFile))
		return apisOf(objects)
	}
	if !flux.OlderMinor(root.Version, d.Components.Version) {
		return nil
	}
	options := d.Components
	options.Version = flux.ReleaseOf(root.Version).Version()
	options.Components = flux.Without(flux.Components(), []string{flux.SourceWatcher})
	manifests, err := r.Releases.Generate(ctx, options)
	objects, _ := ssautils.ReadObjects(strings.NewReader(manifests))
	if err != nil || !r.Releases.Serves(options.Version, d.Components.Version) {
		objects = d.Installed.Objects // the nearest old release that is known
	}
	return apisOf(objects)
}

// rebuildNeighbours finds out what the edits, which the files have, would change for the other clusters.
func rebuildNeighbours(ctx context.Context, neighbours []*neighbour, files model.Files, edits gitrepo.Edits) error {
	for _, n := range neighbours {
		if !slices.ContainsFunc(edits.Paths(), func(file string) bool { return n.Inputs[file] }) {
			continue
		}
		after, err := n.load(ctx, files)
		if err != nil {
			return err
		}
		n.changed = changedObjects(n.tree, after, func(scan.Object) bool { return false })
		for i, line := range n.changed {
			n.changed[i] = line + " (for the cluster in " + n.Path + ")"
		}
		n.Follows = n.Follows || n.changed != nil
	}
	return nil
}

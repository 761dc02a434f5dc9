package plan

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/check"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/upgrade"
)

// A neighbour is another cluster that follows the same branch, as the repository describes it.
type neighbour struct {
	path, version string
	apis          upgrade.APIs
	options       scan.Options
	// tree is its build before the rewrite, and inputs are the files that this read.
	tree   *scan.Result
	inputs map[string]bool
	// follows says that its patches depend on the old version of a shared file, so its own files must move too.
	follows bool
	// changed lists what the rewrite would still change for it.
	changed []string
}

func (n *neighbour) reads(u use) bool { return n.inputs[u.file] }

func (p *planner) findNeighbours(ctx context.Context) (neighbours []*neighbour, err error) {
	files, t := p.Commit.Base, &p.state.Target
	roots, err := check.Roots(files)
	if err != nil {
		return nil, err
	}
	// Another cluster may reach the repository through another host name, such as that of a mirror or a proxy.
	sameRepo := func(url string) bool {
		return t.Is(url) || check.SameName(url, t.Repo.HTTPS()) || check.SameName(url, p.Source.Spec.URL)
	}
	for _, root := range roots {
		source := root.Source
		onBranch := sameRepo(source.Spec.URL) && render.Pin(source) == "" && render.Branch(source) == t.Branch
		// An artifact or a bucket that has one of this repository's folders is probably built from this branch.
		packaged := source.Kind != "" && source.Kind != sourcev1.GitRepositoryKind && len(files.Under(root.Path())) > 0
		if !onBranch && !packaged || root.Path() == p.Layout.Path {
			continue
		}
		n := &neighbour{
			path: root.Path(), version: root.Flux, apis: p.apisOfRoot(ctx, root), inputs: map[string]bool{},
			options: scan.Options{Root: root.Kustomization, Source: source, SameRepo: sameRepo},
		}
		n.tree, err = p.scan(ctx, files, n.options)
		if err != nil {
			return nil, err
		}
		for _, b := range n.tree.Builds() {
			for _, input := range b.Inputs {
				n.inputs[input] = true
			}
		}
		neighbours = append(neighbours, n)
	}
	return neighbours, nil
}

// apisOfRoot returns the APIs of another cluster's Flux. They are empty, and so limit nothing, if it follows a range
// of versions or is not older than the new release.
func (p *planner) apisOfRoot(ctx context.Context, root check.Root) upgrade.APIs {
	if !root.Operator { // a file that cannot be read describes no cluster that works
		objects, _ := render.Objects(p.Commit.Base, path.Join(path.Dir(root.File), render.ComponentsFile))
		return apisOf(objects)
	}
	if !flux.OlderMinor(root.Flux, p.Components.Version) {
		return nil
	}
	options := p.Components
	options.Version = fmt.Sprintf("v2.%d.0", flux.Minor(root.Flux))
	options.Components = flux.Without(flux.Components(), []string{flux.SourceWatcher})
	manifests, err := p.read.Generate(ctx, options)
	objects, _ := ssautils.ReadObjects(strings.NewReader(manifests))
	if err != nil || !p.read.Serves(options.Version, p.Components.Version) {
		objects = p.Installed.Objects // the nearest old release that is known
	}
	return apisOf(objects)
}

// rebuildNeighbours finds out what the edits would change for the other clusters.
func (p *planner) rebuildNeighbours(ctx context.Context, neighbours []*neighbour, edits gitrepo.Edits) error {
	for _, n := range neighbours {
		if !slices.ContainsFunc(edits.Paths(), func(file string) bool { return n.inputs[file] }) {
			continue
		}
		after, err := p.scan(ctx, p.Commit.Files(), n.options)
		if err != nil {
			return err
		}
		n.changed = changedObjects(n.tree, after, func(scan.Object) bool { return false })
		for i, line := range n.changed {
			n.changed[i] = line + " (for the cluster in " + n.path + ")"
		}
		n.follows = n.follows || n.changed != nil
	}
	return nil
}

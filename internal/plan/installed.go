package plan

import (
	"cmp"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// Installed is the install that exists, as Git describes it or else as the
// cluster runs it. Each of the two files counts by itself, and only if it holds objects.
type Installed struct {
	// Components is nil if neither has a controller.
	Components *install.Options
	// Objects are those of gotk-components.yaml; nil if Components is not from Git.
	Objects []*unstructured.Unstructured
	// Recorded is what fluxstrap's own files say of themselves.
	render.Recorded

	Sync      render.Sync
	SyncInGit bool
}

// ReadInstalled finds the install at a place in Git, or in the cluster.
func ReadInstalled(f *facts.Facts, layout render.Layout) (Installed, error) {
	head, namespace := f.Repo.Head.Value, layout.Namespace
	recorded, recordErr := layout.Recorded(head)
	in := Installed{Recorded: recorded}

	objects, componentsErr := render.Objects(head, layout.File(render.ComponentsFile))
	if in.Components = render.ReadComponents(objects, namespace); in.Components != nil {
		in.Objects = objects
	} else if in.Components = render.ReadComponents(f.Cluster.Parts.Value, namespace); in.Components != nil {
		in.Components.Components = flux.Sorted(in.Components.Components)
	}

	objects, syncErr := render.Objects(head, layout.File(render.SyncFile))
	if syncErr == nil {
		in.Sync, syncErr = render.ReadSync(objects, namespace)
	}
	in.SyncInGit = in.Sync.Source != nil && in.Sync.Root != nil
	live := render.FromCluster(facts.Named(f.Install.GitRepositories, namespace), facts.Named(f.Install.Kustomizations, namespace))
	in.Sync.Source, in.Sync.Root = cmp.Or(in.Sync.Source, live.Source), cmp.Or(in.Sync.Root, live.Root)
	return in, cmp.Or(componentsErr, syncErr, recordErr)
}

// InGit reports whether the path holds an install, or part of one.
func (in Installed) InGit() bool { return in.Objects != nil || in.SyncInGit }

// repoints reports whether the two objects that a run would overwrite follow something other than the target.
func repoints(f *facts.Facts) bool {
	t := &f.Target
	root := facts.Named(f.Install.Kustomizations, f.Install.Namespace)
	source := facts.Named(f.Install.GitRepositories, f.Install.Namespace)
	if root != nil {
		if source = f.Install.Source; render.Path(root) != t.Path || source != nil && !f.Install.FromGit() {
			return true
		}
	}
	if source == nil {
		return false
	}
	inUse := root != nil || source.Status.Artifact != nil
	return !t.Is(source.Spec.URL) || inUse && !slices.Contains([]string{"", t.Branch}, render.Branch(source))
}

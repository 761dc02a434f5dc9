package desire

import (
	"cmp"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Installed is the install that exists, as Git describes it or else as the
// cluster runs it. Each of the two files counts by itself, and only if it contains objects.
type Installed struct {
	// Components is nil if neither has a controller.
	Components *install.Options
	// Objects are those of gotk-components.yaml; nil if Components is not from Git.
	Objects []*unstructured.Unstructured
	// Recorded is the config in the headers of fluxstrap's own files.
	render.Recorded

	Sync      render.Sync
	SyncInGit bool
}

// InGit reports whether the path contains an install, or part of one.
func (in Installed) InGit() bool { return in.Objects != nil || in.SyncInGit }

// Version returns the version of Flux; empty if there is none.
func (in Installed) Version() string { return cmp.Or(in.Components, &install.Options{}).Version }

func findInstalled(s *state.State, layout render.Layout) (Installed, error) {
	head, namespace := s.Repo.Head.Value, layout.Namespace
	recorded, recordErr := layout.Recorded(head)
	in := Installed{Recorded: recorded}

	objects, componentsErr := render.Objects(head, layout.File(render.ComponentsFile))
	fromGit := render.ReadComponents(objects, namespace)
	fromCluster := render.ReadComponents(s.Cluster.Parts.Value, namespace)
	if fromGit != nil {
		in.Components, in.Objects = fromGit, objects
	} else if fromCluster != nil {
		fromCluster.Components = flux.Sorted(fromCluster.Components)
		in.Components = fromCluster
	}

	objects, syncErr := render.Objects(head, layout.File(render.SyncFile))
	for i, object := range objects {
		// The Go types have no removed fields. One that cannot be converted is refused with the other files.
		if converted, err := upgrade.ConvertFields(object); err == nil {
			objects[i] = converted
		}
	}
	if syncErr == nil {
		in.Sync, syncErr = render.ReadSync(objects, namespace)
	}
	in.SyncInGit = in.Sync.Source != nil && in.Sync.Root != nil
	live := render.FromCluster(s.Install.Managed())
	in.Sync.Source, in.Sync.Root = cmp.Or(in.Sync.Source, live.Source), cmp.Or(in.Sync.Root, live.Root)
	return in, cmp.Or(componentsErr, syncErr, recordErr)
}

// moves reports whether the two objects that a run would overwrite follow something other than the target.
func moves(s *state.State) bool {
	t := &s.Target
	source, root := s.Install.Managed()
	if root != nil {
		source = s.Install.Source
		if render.Path(root) != t.Path || source != nil && !s.Install.FromGit() {
			return true
		}
	}
	if source == nil {
		return false
	}
	inUse := root != nil || source.Status.Artifact != nil
	return !t.Is(source.Spec.URL) || inUse && !slices.Contains([]string{"", t.Branch}, render.Branch(source))
}

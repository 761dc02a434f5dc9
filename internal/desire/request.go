package desire

import (
	"cmp"
	"context"
	"sync"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Sources answer the questions that only arise while a Desired is worked out. None of them changes anything.
type Sources struct {
	Cluster  kube.Lister
	Host     creds.Host
	Releases Releases
	Charts   prereq.Charts
	Machine  Machine
	History  History
	Progress finding.Progress
}

// Releases has the manifests of Flux's releases, as in release.Source.
type Releases interface {
	Named(ctx context.Context) (version string, err error)
	Serves(version, target string) bool
	Generate(ctx context.Context, options install.Options) (string, error)
}

// History reads the earlier commits of the branch, as gitrepo.Remote does.
type History interface {
	Parent(context.Context, *gitrepo.Snapshot) (*gitrepo.Snapshot, error)
}

// Machine is the user's machine.
type Machine interface {
	Getenv(name string) string
	ReadFile(name string) ([]byte, error)
}

// ManyObjects is the number of files or objects from which work on them is slow enough to need a progress line.
const ManyObjects = 500

// A request is what every decision of one run reads.
type request struct {
	Sources
	cfg   *config.Config
	state *state.State
	// rendersAll says that every chart is rendered, also one that is installed already.
	rendersAll bool
	// comparesProfiles says that the controllers are all of them, and not those that are installed.
	comparesProfiles bool
	// announceBuild shows a line of progress before the first build, if that is slow.
	announceBuild func()
}

// start returns a request, and the Desired that changes nothing of what is installed.
func start(cfg *config.Config, s *state.State, sources Sources) (*request, Desired) {
	r := &request{Sources: sources, cfg: cfg, state: s}
	// The time that kustomize needs grows with the square of the number of objects in one build.
	r.announceBuild = sync.OnceFunc(func() {
		if count := len(s.Repo.Head.Value.Paths()); count > ManyObjects {
			r.Progress.Startf("building the manifests with kustomize (the repository has %d files)", count)
		}
	})
	d := Desired{Base: s.Repo.Head.Value, builds: &scan.Cache{}}
	d.Layout = render.Layout{Path: cmp.Or(s.Target.Path, "."), Namespace: s.Install.Namespace}
	d.FailedRead(s.Cluster.FailedReads()...)
	var err error
	d.Installed, err = findInstalled(s, d.Layout)
	if err != nil {
		d.Note(finding.BuildRoot.Failf("%v", err).
			Fixf("correct the file, or make it empty so that fluxstrap writes it again"))
	}
	d.Components = *cmp.Or(d.Installed.Components, new(render.DefaultComponents(d.Layout.Namespace)))
	d.Choice = sizing.Choice{Components: d.Components.Components, Size: d.Installed.Size}
	return r, d
}

// InputsOf returns what a build for the cluster depends on, once the Desired's Secrets and ConfigMaps are written.
func InputsOf(d *Desired, s *state.State, cluster kube.Reader) model.Inputs {
	return model.Inputs{
		Live: cluster, Given: d.Given, SameRepo: s.Target.Is, Running: s.Kustomizations(), Cache: d.builds,
		Sources: kube.AllAs[kube.Source](s.Cluster.Objects.Value, sourcev1.GitRepositoryKind),
	}
}

// load builds the repository after the Desired's commit, starting from its Source and Root.
// Folder is Flux's own; it is empty if the run does not write it.
func (r *request) load(ctx context.Context, d *Desired, folder string) (*model.Tree, error) {
	r.announceBuild()
	root := model.Root{Kustomization: d.Root, Source: d.Source, Version: d.Components.Version, Folder: folder}
	return model.Load(ctx, d.Files(), root, InputsOf(d, r.state, r.Cluster))
}

// lookup answers as the cluster will once the Desired's Secrets and ConfigMaps are written.
func (r *request) lookup(ctx context.Context, d *Desired, ref scan.Ref) (map[string]string, bool, error) {
	return model.Inputs{Live: r.Cluster, Given: d.Given}.Lookup(ctx, ref)
}

// stored is lookup for a decision about a write, which must not take a failed read for a missing object.
func (r *request) stored(ctx context.Context, d *Desired, ref scan.Ref) map[string]string {
	data, _, err := r.lookup(ctx, d, ref)
	d.FailedRead(err)
	return data
}

func (d *Desired) secretRef(name string) scan.Ref {
	return scan.RefTo("Secret", d.Layout.Namespace, name)
}

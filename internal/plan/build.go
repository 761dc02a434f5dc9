package plan

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

func (p *Plan) scan(ctx context.Context, f *facts.Facts, files *gitrepo.Snapshot, version string) (*scan.Result, error) {
	return scan.Run(ctx, files, scan.Options{
		Root: p.Root, Source: p.Source, Strict: flux.StrictSubstitution(version), SameRepo: f.Target.Is, Lookup: f.Lookup,
	})
}

// build scans the repository with the folder's edits, and takes Flux's part of the root's objects.
func (p *Plan) build(ctx context.Context, f *facts.Facts, folder *render.Folder) (err error) {
	if p.Edits, err = folder.Edits(); err != nil {
		p.Scan, p.Objects = nil, nil
		p.note(finding.BuildRoot.Failf("%v", err).Fixf("mend the file"))
		return nil
	}
	files := p.Head.With(p.Edits)
	if p.Scan, err = p.scan(ctx, f, files, p.Components.Version); err != nil {
		return err
	}
	// If the root cannot be built here, Flux's folder alone still says what the controllers are.
	objects := p.Scan.Root.Objects
	if !p.appliesItself() {
		if objects, err = scan.Folder(files, p.Layout.Dir()); err != nil && p.Scan.Root.Err == nil {
			p.note(finding.BuildRoot.Failf("%s must build without fetching anything, to start the controllers from: %v", p.Layout.Dir(), err))
		}
	}
	p.take(f, objects)

	built, err := render.ReadSync(p.Wanted(), p.Layout.Namespace)
	if err != nil {
		p.note(finding.BuildSchema.Failf("%v", err).Fixf("mend the patch in %s that changes it", p.Layout.Dir()))
	}
	p.Source, p.Root = cmp.Or(built.Source, p.Source), cmp.Or(built.Root, p.Root)

	for _, file := range []string{p.Layout.File(render.SyncFile), p.Layout.File(render.ComponentsFile)} {
		if hidden, err := scan.Ignored(files, p.Source, file); err != nil {
			return err
		} else if hidden {
			p.Hidden = file
		}
	}
	return nil
}

// appliesItself reports whether the root's build yields anything of Flux's folder.
func (p *Plan) appliesItself() bool {
	return slices.ContainsFunc(p.Scan.Root.Objects, p.inFolder)
}

func (p *Plan) inFolder(o scan.Object) bool { return strings.HasPrefix(o.File, p.Layout.Dir()+"/") }

// isFlux picks what must be in the cluster before Flux can apply the rest: its own
// objects, and what the user keeps beside them for its pods. Encrypted objects are left to Flux.
func (p *Plan) isFlux(o scan.Object) bool {
	if o.Encrypted {
		return false
	}
	switch _, custom := flux.KindOf(o.GroupVersionKind().GroupKind()); {
	case custom:
		return o.GetNamespace() == p.Root.Namespace && (o.GetKind() == p.Root.Kind && o.GetName() == p.Root.Name ||
			o.GetKind() == p.Source.Kind && o.GetName() == p.Source.Name)
	case o.GetLabels()[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue:
		return o.GetLabels()[manifestgen.InstanceLabelKey] == p.Layout.Namespace
	}
	return p.inFolder(o) && (path.Base(o.File) == render.ComponentsFile || o.GetKind() == "PriorityClass" ||
		o.GetNamespace() == p.Layout.Namespace && o.GetAPIVersion() == "v1")
}

// Wanted returns the plan's objects as they should be.
func (p *Plan) Wanted() []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(p.Objects))
	for i, o := range p.Objects {
		objects[i] = o.Unstructured
	}
	return objects
}

// findDuplicate looks for a Flux that the root's build yields from elsewhere, before a second is added.
func (p *Plan) findDuplicate(ctx context.Context, f *facts.Facts) (bool, error) {
	if p.Installed.Objects != nil || len(p.Head.Under(p.Layout.Path)) == 0 {
		return false, nil
	}
	result, err := scan.Run(ctx, p.Head, scan.Options{Root: p.Root, Source: p.Source, SameRepo: f.Target.Is, Lookup: f.Lookup, RootOnly: true})
	if err != nil {
		return false, err
	}
	for _, o := range result.Root.Objects {
		if o.GetKind() == "Deployment" && o.GetName() == flux.Kustomize {
			p.note(finding.FluxDuplicate.Failf("the path already applies Flux, from %s; install would add a second copy", o.File).
				Fixf("keep managing Flux there (doctor, verify and rotate work with it), or move it to %s", p.Layout.Dir()))
			return true, p.observe(ctx, f)
		}
	}
	return false, nil
}

// observe takes the sync objects from the cluster and the files as they are.
// Where Git does not show Flux's objects, the running controllers stand for them.
func (p *Plan) observe(ctx context.Context, f *facts.Facts) (err error) {
	p.Source, p.Root = nil, f.Install.Root
	if f.Install.FromGit() {
		p.Source = f.Install.Source
	}
	if p.Root != nil && p.Source != nil && f.Repo.Head.Err == nil && render.Pin(p.Source) == "" {
		if p.Scan, err = p.scan(ctx, f, p.Head, p.Components.Version); err != nil {
			return err
		}
		p.take(f, p.Scan.Root.Objects)
		p.compare(ctx, f)
	}
	if len(p.Objects) == 0 {
		for _, part := range f.Cluster.Parts.Value {
			p.Objects = append(p.Objects, &Object{Unstructured: part, Live: part, Action: Keep})
		}
	}
	return nil
}

// Built yields every object that a Kustomization builds, at any depth.
func (p *Plan) Built() iter.Seq[scan.Object] {
	return func(yield func(scan.Object) bool) {
		if p.Scan == nil {
			return
		}
		for _, build := range p.Scan.Builds() {
			for _, object := range build.Objects {
				if !yield(object) {
					return
				}
			}
		}
	}
}

// Needs returns the controllers that the repository's objects are for.
func (p *Plan) Needs() sizing.Needs {
	var needs sizing.Needs
	for object := range p.Built() {
		if kind, ok := flux.KindOf(object.GroupVersionKind().GroupKind()); ok {
			needs.Components = flux.Sorted(append(needs.Components, kind.Owner))
		}
	}
	needs.Partial = p.Scan == nil || slices.ContainsFunc(p.Scan.Builds(), func(b scan.Build) bool { return b.Unknown != "" || b.Err != nil })
	return needs
}

// Followed returns the commit that the cluster should be at; empty if that is not known.
func (p *Plan) Followed() string {
	if p.Scan == nil {
		return ""
	}
	return p.Head.Commit()
}

package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Build is a commit, and what Flux makes of the repository after it.
type Build struct {
	Commit step.Commit
	// Tree is every Kustomization with its objects; nil if the repository could not be built.
	Tree *scan.Result
	// Source and Root are as built, with the user's patches. They are nil if there are none.
	Source *sourcev1.GitRepository
	Root   *kustomizev1.Kustomization
	// Objects are Flux's own.
	Objects []*Object
	// Rendered says that planning got as far as Flux's files and objects, so that there is something to carry out.
	Rendered bool
}

// Commits reports whether the run changes a file.
func (b *Build) Commits() bool { return len(b.Commit.Edits) > 0 }

// Builds returns the build of each Kustomization, the root's first.
func (b *Build) Builds() []scan.Build {
	if b.Tree == nil {
		return nil
	}
	return b.Tree.Builds()
}

// Built returns every object that a Kustomization builds, at any depth.
func (b *Build) Built() (objects []scan.Object) {
	for _, build := range b.Builds() {
		objects = append(objects, build.Objects...)
	}
	return objects
}

// Needs returns the controllers that the repository's objects are for.
func (b *Build) Needs() (needs sizing.Needs) {
	for _, object := range b.Built() {
		if kind, ok := flux.KindOf(object.GroupVersionKind().GroupKind()); ok {
			needs.Components = flux.Sorted(append(needs.Components, kind.Owner))
		}
	}
	incomplete := func(build scan.Build) bool { return build.Unknown != "" || build.Err != nil }
	needs.Partial = b.Tree == nil || slices.ContainsFunc(b.Builds(), incomplete)
	return needs
}

func (p *planner) scanOptions(source *sourcev1.GitRepository, root *kustomizev1.Kustomization) scan.Options {
	objects := p.state.Cluster.Objects.Value
	return scan.Options{
		Root: root, Source: source, Strict: flux.StrictSubstitution(p.Components.Version),
		SameRepo: p.state.Target.Is, Lookup: p.lookup,
		Live: p.liveKustomizations(), LiveSources: kube.AllAs[kube.Source](objects, sourcev1.GitRepositoryKind),
	}
}

// scan builds a commit. The time that kustomize needs grows with the square of the number of objects in one build.
func (p *planner) scan(ctx context.Context, files *gitrepo.Snapshot, options scan.Options) (*scan.Result, error) {
	if count := len(files.Paths()); count > ManyObjects && !p.buildAnnounced {
		p.buildAnnounced = true
		p.read.Startf("building the manifests with kustomize (the repository has %d files)", count)
	}
	return scan.Run(ctx, files, options)
}

// render makes the edits for a choice of controllers and a setup, and builds the result.
func (p *planner) render(ctx context.Context, choice sizing.Choice, setup render.Setup) error {
	p.Choice, p.Components.Components, setup.Size = choice, choice.Components, choice.Size
	syncFile, generated, err := render.GenerateSync(p.sync)
	if err != nil {
		return err
	}
	p.Build = Build{Commit: p.Commit, Source: generated.Source, Root: generated.Root}
	p.Commit.Edits = nil

	folder := p.Layout.Edit(p.Commit.Base)
	folder.Complete()
	if !p.sameComponents() || p.Installed.Objects == nil {
		content, err := p.read.Generate(ctx, p.Components)
		if err != nil {
			p.note(finding.FluxRelease.Failf("%v", err).Fixf(releaseFix))
			return ctx.Err()
		}
		if p.Installed.Objects != nil && p.Installed.Components.Version == p.Components.Version {
			content = render.KeepTags(content, p.Installed.Objects)
		}
		folder.Write(render.Resource(render.ComponentsFile), []byte(content))
	}
	if err := p.writeSync(folder, syncFile); err != nil {
		return err
	}
	folder.Configure(setup, p.cfg.HasFeatures)

	if err := p.build(ctx, folder); err != nil || p.Tree == nil || p.Tree.Root.Err != nil || p.appliesItself() {
		return err
	}
	folder.Link()
	return p.build(ctx, folder)
}

// build builds the repository with the folder's edits, and takes Flux's part of the root's objects.
func (p *planner) build(ctx context.Context, folder *render.Folder) error {
	p.Tree, p.Objects, p.Rendered = nil, nil, false
	edits, err := folder.Edits()
	if err := cmp.Or(err, p.Commit.Base.CheckEdits(edits)); err != nil {
		p.note(finding.BuildRoot.Failf("%v", err).Fixf("correct that in the repository, or use another --path"))
		return nil
	}
	p.Commit.Edits = edits
	files := p.Commit.Files()
	p.Tree, err = p.scan(ctx, files, p.scanOptions(p.Source, p.Root))
	if err != nil {
		return err
	}
	// If the root cannot be built here, Flux's folder alone still says what the controllers are.
	objects := p.Tree.Root.Objects
	if !p.appliesItself() {
		objects, err = scan.Folder(files, p.Layout.Dir())
		if err != nil && p.Tree.Root.Err == nil {
			p.note(finding.BuildRoot.
				Failf("%s must build without remote bases, because the controllers are started from it: %v",
					p.Layout.Dir(),
					err))
		}
	}
	p.takeFluxObjects(objects)
	p.Rendered = len(p.Objects) > 0

	built, err := render.ReadSync(p.Wanted(), p.Layout.Namespace)
	if err != nil {
		p.note(finding.BuildSchema.Failf("%v", err).Fixf("correct the patch in %s that changes it", p.Layout.Dir()))
	}
	p.Source, p.Root = cmp.Or(built.Source, p.Source), cmp.Or(built.Root, p.Root)
	return nil
}

// buildAsIs takes the sync objects from the cluster, and the files as they are.
// Where Git does not show Flux's objects, the running controllers stand for them.
func (p *planner) buildAsIs(ctx context.Context) (err error) {
	s := p.state
	p.Root = s.Install.Root
	if s.Install.FromGit() {
		p.Source = s.Install.Source
	}
	if p.Root != nil && p.Source != nil && s.Repo.Head.Err == nil && render.Pin(p.Source) == "" {
		p.Tree, err = p.scan(ctx, p.Commit.Base, p.scanOptions(p.Source, p.Root))
		if err != nil {
			return err
		}
		p.takeFluxObjects(p.Tree.Root.Objects)
	}
	if len(p.Objects) == 0 {
		for _, part := range s.Cluster.Parts.Value {
			p.Objects = append(p.Objects, &Object{Unstructured: part, Live: part, Action: Keep})
		}
	}
	return nil
}

// appliesItself reports whether the root's build yields anything from Flux's folder.
func (p *planner) appliesItself() bool { return slices.ContainsFunc(p.Tree.Root.Objects, p.InFolder) }

// InFolder reports whether an object comes from Flux's folder.
func (d *Desired) InFolder(o scan.Object) bool { return strings.HasPrefix(o.File, d.Layout.Dir()+"/") }

// findSecondFlux returns the file from which the path applies Flux already, if the run would add a second copy.
func (p *planner) findSecondFlux(ctx context.Context) (string, error) {
	if p.Installed.Objects != nil || len(p.Commit.Base.Under(p.Layout.Path)) == 0 {
		return "", nil
	}
	isSecond := func(o scan.Object) bool {
		return o.GetKind() == "Deployment" && o.GetName() == flux.Kustomize &&
			o.File != p.Layout.File(render.ComponentsFile)
	}
	// Two copies in one namespace do not build, so after any problem the path is built as it was before the run.
	tree := p.Tree
	if tree == nil || tree.Root.Err != nil || tree.Root.Unknown != "" {
		_, generated, err := render.GenerateSync(p.sync)
		if err != nil {
			return "", err
		}
		options := p.scanOptions(generated.Source, generated.Root)
		options.RootOnly, options.Strict = true, false
		tree, err = p.scan(ctx, p.Commit.Base, options)
		if err != nil {
			return "", err
		}
	}
	if i := slices.IndexFunc(tree.Root.Objects, isSecond); i >= 0 {
		return tree.Root.Objects[i].File, nil
	}
	return "", nil
}

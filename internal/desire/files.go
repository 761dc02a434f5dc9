package desire

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// renderFiles makes the edits for a choice of controllers and a setup, and builds the result.
func renderFiles(ctx context.Context, r *request, d *Desired, choice sizing.Choice, setup render.Setup) error {
	d.Choice, d.Components.Components, setup.Size = choice, choice.Components, choice.Size
	syncFile, generated, err := render.GenerateSync(d.sync)
	if err != nil {
		return err
	}
	d.Edits, d.Tree, d.Flux, d.Source, d.Root = nil, nil, nil, generated.Source, generated.Root

	folder := d.Layout.Edit(d.Base)
	folder.Complete()
	if !d.keepsComponents() || d.Installed.Objects == nil {
		content, err := r.Releases.Generate(ctx, d.Components)
		if err != nil {
			d.Note(finding.FluxRelease.Failf("%v", err).Fixf(releaseFix))
			return ctx.Err()
		}
		if d.Installed.Objects != nil && d.Installed.Components.Version == d.Components.Version {
			content = render.KeepTags(content, d.Installed.Objects)
		}
		folder.Write(render.Resource(render.ComponentsFile), []byte(content))
	}
	if err := writeSync(d, folder, syncFile); err != nil {
		return err
	}
	folder.Configure(setup, r.cfg.HasFeatures)

	if err := loadFolder(ctx, r, d, folder); err != nil || !needsLink(d.Tree) {
		return err
	}
	folder.Link()
	return loadFolder(ctx, r, d, folder)
}

// needsLink reports whether the cluster's path builds, and leaves out Flux's folder. The tree may be nil.
func needsLink(tree *model.Tree) bool { return tree != nil && tree.Root.Err == nil && tree.Flux.Beside }

// loadFolder builds the repository with the folder's edits, and takes Flux's own objects from it.
func loadFolder(ctx context.Context, r *request, d *Desired, folder *render.Folder) error {
	d.Tree, d.Flux = nil, nil
	edits, err := folder.Edits()
	if err := cmp.Or(err, d.Base.CheckEdits(edits)); err != nil {
		d.Note(finding.BuildRoot.Failf("%v", err).Fixf("correct that in the repository, or use another --path"))
		return nil
	}
	d.Edits = edits
	d.Tree, err = r.load(ctx, d, d.Layout.Dir())
	if err != nil {
		return err
	}
	// If the root cannot be built here, Flux's folder alone still says what the controllers are.
	if err := d.Tree.Flux.FolderErr; err != nil && d.Tree.Root.Err == nil {
		d.Note(finding.BuildRoot.
			Failf("%s must build without remote bases, because the controllers are started from it: %v", d.Layout.Dir(), err))
	}
	d.Flux = FluxAmong(d, d.Tree.Flux.Objects)
	built, err := render.ReadSync(d.Flux, d.Layout.Namespace)
	if err != nil {
		d.Note(finding.BuildSchema.Failf("%v", err).Fixf("correct the patch in %s that changes it", d.Layout.Dir()))
	}
	d.Source, d.Root = cmp.Or(built.Source, d.Source), cmp.Or(built.Root, d.Root)
	return nil
}

// loadAsIs takes the sync objects from the cluster, and the files as they are.
func loadAsIs(ctx context.Context, r *request, d *Desired) (err error) {
	s := r.state
	d.Root = s.Install.Root
	if s.Install.FromGit() {
		d.Source = s.Install.Source
	}
	if d.Root != nil && d.Source != nil && s.Repo.Head.Err == nil && render.Pin(d.Source) == "" {
		d.Tree, err = r.load(ctx, d, "")
	}
	return err
}

// FolderObjects builds Flux's folder by itself. One that does not build is reported with the root Kustomization.
func FolderObjects(files model.Files, layout render.Layout) []*unstructured.Unstructured {
	built, _ := scan.Folder(files, layout.Dir())
	return scan.Plain(built)
}

// findSecondFlux returns the file from which the path applies Flux already, if the run would add a second copy.
func findSecondFlux(ctx context.Context, r *request, d *Desired) (string, error) {
	if d.Installed.Objects != nil || len(d.Base.Under(d.Layout.Path)) == 0 {
		return "", nil
	}
	return otherFlux(ctx, d.Tree, d.Base, d.Layout, InputsOf(d, r.state, r.Cluster))
}

// otherFlux looks for kustomize-controller outside Flux's folder. The tree, which may be nil, is the one after the run.
func otherFlux(
	ctx context.Context, tree *model.Tree, before model.Files, layout render.Layout, in model.Inputs,
) (file string, err error) {
	// Two copies in one namespace do not build, so after any problem the path is built as it was before the run.
	if tree == nil || tree.Root.Err != nil || tree.Root.Unknown != "" {
		in.RootOnly, in.Lenient = true, true
		tree, err = model.Load(ctx, before, model.PlainRoot(layout, "", ""), in)
		if err != nil {
			return "", err
		}
	}
	for _, o := range tree.Root.Objects {
		if o.GetKind() == "Deployment" && o.GetName() == flux.Kustomize && o.File != layout.File(render.ComponentsFile) {
			return o.File, nil
		}
	}
	return "", nil
}

func secondFlux(file string, layout render.Layout) finding.Finding {
	return finding.FluxDuplicate.Failf("the path already applies Flux, from %s; install would add a second copy", file).
		Fixf("keep managing Flux there (doctor, verify and rotate work with it), or move it to %s", layout.Dir())
}

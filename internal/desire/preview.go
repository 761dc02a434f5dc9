package desire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/startup"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Preview is Install with no cluster, Git host or release of Flux to ask. It returns the Tree that the files would
// have after an install with the config, and the obstacles that such an install would meet in them.
//
// The root is one that the files describe, or else model.PlainRoot. The Tree is nil after an obstacle that leaves none.
func Preview(
	ctx context.Context, cfg *config.Config, files model.Files, root model.Root, in model.Inputs,
) (*model.Tree, finding.List, error) {
	hasFiles := root.Folder != "" && root.Version != ""
	if !hasFiles && (root.Instance != nil || model.MentionsInstance(files)) {
		var search model.Search
		if root.Instance != nil && root.Version != root.Instance.LikelyVersion() { // check --version
			search.Running = root.Version
		}
		tree, err := model.FindInstance(ctx, files, root, in, search)
		unreadable, isUnreadable := errors.AsType[*model.InstanceError](err)
		switch {
		case isUnreadable: // with no keys, only the cluster may be able to read it
			f := unreadable.Finding()
			if errors.Is(unreadable.Err, prereq.ErrUnreadable) || errors.Is(unreadable.Err, chart.ErrNotSupplied) {
				f.Status, f.Fix = finding.Unknown, ""
			}
			return tree, finding.List{f}, nil
		case err != nil:
			return nil, nil, err
		case tree.Flux.Instance != nil:
			return tree, instanceFaults(cfg, tree, root.Layout()), nil
		}
	}
	isNew := root.File == ""
	// Without gotk-components.yaml, the features have nothing to patch, and an outline would hide that the file is gone.
	getsFeatures := cfg.HasFeatures && root.Folder == root.Layout().Dir() &&
		slices.Contains(files.Paths(), root.Layout().File(render.ComponentsFile))
	if !model.HasFolder(files, root.Path()) || !isNew && !getsFeatures {
		tree, err := model.Load(ctx, files, root, in)
		return tree, nil, err
	}
	return previewFiles(ctx, cfg, files, root, in)
}

// previewFiles renders Flux's folder as renderFiles does.
func previewFiles(
	ctx context.Context, cfg *config.Config, files model.Files, root model.Root, in model.Inputs,
) (*model.Tree, finding.List, error) {
	layout := root.Layout()
	head, err := filesNearFolder(files, layout)
	if err != nil {
		return nil, nil, err
	}
	recorded, _ := layout.Recorded(head) // install reports a header that does not parse
	setup := render.Setup{
		Features: cfg.Features, Size: recorded.Size, Platform: recorded.Platform, Namespace: layout.Namespace,
	}
	if !cfg.HasFeatures {
		setup.Features = recorded.Features
	}
	setup.Provider, setup.StatusAddress, setup.Notifying = cfg.Provider, root.Source.Spec.URL, layout.Notifying(head)
	setup.AgeSecret = cmp.Or(cmp.Or(setup.SOPS, &config.SOPS{}).SecretName, defaultKeySecret)
	root.Folder = layout.Dir()

	load := func(controllers []string, link bool) (*model.Tree, error) {
		folder := layout.Edit(head)
		folder.Complete()
		if root.File == "" {
			if err := writeOutline(folder, cfg, root, controllers); err != nil {
				return nil, err
			}
		}
		folder.Configure(setup, false)
		if link {
			folder.Link()
		}
		edits, _ := folder.Edits() // the build reports a file that cannot be edited
		return model.Load(ctx, model.Edited(files, edits), root, in)
	}
	controllers := sizing.Of(config.Full)
	tree, err := load(controllers, false)
	if err == nil && tree.Flux.FolderErr != nil && root.File == "" { // a patch needs a field that an outline lacks
		controllers = nil
		tree, err = load(controllers, false)
	}
	if err == nil && needsLink(tree) {
		tree, err = load(controllers, true)
	}
	if err != nil || root.File != "" {
		return tree, nil, err
	}
	if second, err := otherFlux(ctx, tree, files, layout, in); err != nil || second == "" {
		return tree, nil, err
	}
	// The path applies Flux from another folder, so it is checked as it is.
	root.Folder = ""
	tree, err = model.Load(ctx, files, root, in)
	return tree, nil, err
}

// writeOutline writes gotk-sync.yaml, and a gotk-components.yaml that has only outlines of the controllers.
func writeOutline(folder *render.Folder, cfg *config.Config, root model.Root, controllers []string) error {
	options := render.Sync{Source: root.Source, Root: root.Kustomization}.Options(folder.Namespace)
	options.URL, options.Interval = cmp.Or(options.URL, "https://git.invalid/repository"), time.Minute
	content, _, err := render.GenerateSync(render.WithSync(options, cfg.Sync))
	folder.Write(render.Resource(render.SyncFile), content)

	namespace := kube.New(corev1.SchemeGroupVersion.WithKind("Namespace"), "", folder.Namespace)
	namespace.SetLabels(map[string]string{manifestgen.PartOfLabelKey: manifestgen.PartOfLabelValue})
	manifests := []byte(ssautils.ObjectToYAML(namespace))
	for _, name := range controllers {
		outline := flux.Outline(name, folder.Namespace)
		// This marks it as a part of an object, so that no check misses its image or its volumes.
		outline.Annotations = map[string]string{"kustomize.toolkit.fluxcd.io/ssa": "merge"}
		text, _ := json.Marshal(outline) // API types always marshal
		manifests = fmt.Appendf(manifests, "%s\n---\n", text)
	}
	folder.Write(render.Resource(render.ComponentsFile), manifests)
	return err
}

// filesNearFolder returns the only files that a render.Folder reads: its own, and the kustomization above it.
func filesNearFolder(files model.Files, layout render.Layout) (*gitrepo.Snapshot, error) {
	near := gitrepo.Edits{}
	for _, file := range files.Paths() {
		isKustomization := slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
		if !model.Within(file, layout.Dir()) && (!isKustomization || path.Dir(file) != layout.Path) {
			continue
		}
		content, err := files.Read(file)
		if err != nil && !errors.Is(err, flux.ErrLimit) { // the build reports a limit
			return nil, err
		}
		near[file] = append([]byte{}, content...)
	}
	return (&gitrepo.Snapshot{}).With(near), nil
}

// Supplied returns what an install with a config puts into the cluster before Flux starts.
func Supplied(cfg *config.Config, tree *model.Tree, prerequisites []*prereq.Prerequisite) (given startup.Given) {
	add := func(refs ...scan.Ref) { given.Objects = append(given.Objects, refs...) }
	addNamespace := func(name string) { add(scan.RefTo("Namespace", "", name)) }
	namespace := tree.Root.Kustomization.Namespace
	for _, in := range listedInputs(cfg.Features, namespace) {
		add(in.Ref)
		addNamespace(in.Namespace)
	}
	if cfg.SOPS != nil {
		for _, name := range keySecrets(&Desired{Setup: render.Setup{Features: cfg.Features}}, tree) {
			add(scan.RefTo("Secret", namespace, name))
		}
	}
	objects := prereq.TreeOf(tree.Builds())
	for _, q := range prerequisites {
		for _, o := range q.Built {
			if kind, isCRD := o.DefinedKind(); isCRD {
				add(startup.CRDRef(kind.Group, kind.Kind))
			} else {
				add(o.Ref())
				addNamespace(o.GetNamespace())
			}
		}
		if release := objects.HelmRelease(q.Prerequisite.Release()); q.Path == "" && release != nil {
			given.Charts = append(given.Charts, release.Ref())
			if q.HelmRelease != "" {
				addNamespace(cmp.Or(release.Field("spec.targetNamespace"), release.GetNamespace()))
			}
		}
	}
	if tree.Flux.Instance != nil {
		given.Groups = []string{operator.Group}
	}
	given.AgeSecret = tree.Flux.Arguments(flux.Kustomize)["--sops-age-secret"]
	return given
}

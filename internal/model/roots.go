package model

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Root is where one cluster starts to read a repository.
type Root struct {
	Kustomization *kustomizev1.Kustomization
	Source        *sourcev1.GitRepository
	// File describes the cluster: a gotk-sync.yaml, or a file with a FluxInstance. It is empty for any other root.
	File string
	// OtherFiles describe the same path. After a move, one of them is still in the old path.
	OtherFiles []string
	// Folder has Flux's own files, if there is such a folder.
	Folder string
	// Version is that of the cluster's Flux; empty if it is not known.
	Version string
	// Instance is set for a cluster that a FluxInstance describes.
	Instance *operator.Instance

	// controllers are Flux's objects, if the root Kustomization is known not to apply them.
	controllers []scan.Object
}

// Path returns the folder that the root Kustomization applies.
func (r Root) Path() string { return render.Path(r.Kustomization) }

// Layout returns the place of Flux's folder, whether or not it exists.
func (r Root) Layout() render.Layout {
	return render.Layout{Path: r.Path(), Namespace: r.Kustomization.Namespace}
}

// PlainRoot returns the root that the flux CLI would write with no options.
func PlainRoot(layout render.Layout, url, branch string) Root {
	name := metav1.ObjectMeta{Namespace: layout.Namespace, Name: layout.Namespace}
	source := &sourcev1.GitRepository{ObjectMeta: name, Spec: sourcev1.GitRepositorySpec{
		URL: url, Reference: &sourcev1.GitRepositoryRef{Branch: cmp.Or(branch, "main")},
		SecretRef: &meta.LocalObjectReference{Name: defaultNamespace},
	}}
	source.Kind = sourcev1.GitRepositoryKind
	ks := &kustomizev1.Kustomization{ObjectMeta: name, Spec: kustomizev1.KustomizationSpec{
		Path: render.Dotted(layout.Path), Interval: metav1.Duration{Duration: 10 * time.Minute}, Prune: true,
		SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: source.Kind, Name: source.Name},
	}}
	return Root{Kustomization: ks, Source: source}
}

// asInstalledFrom returns the root that an install makes of Flux's folder, where the cluster's path leaves that out.
// It reports whether the folder's patches make a difference to the builds.
func (r Root) asInstalledFrom(folder []scan.Object) (Root, bool) {
	built, _ := render.ReadSync(scan.Plain(folder), r.Kustomization.Namespace) // an error leaves it empty
	if built.Root == nil || built.Source == nil || strings.Contains(built.Root.Spec.Path, "${") {
		return r, false
	}
	_, hasGate := flux.ArgumentsOf(scan.ControllerIn(folder, flux.Kustomize))[flux.GateFlag(flux.StrictGate)]
	same := equality.Semantic.DeepEqual(built.Root.Spec, r.Kustomization.Spec) &&
		equality.Semantic.DeepEqual(built.Source.Spec, r.Source.Spec)
	r.Kustomization, r.Source, r.controllers = built.Root, built.Source, folder
	return r, hasGate || !same
}

const defaultNamespace = "flux-system"

// Roots returns the clusters that the files describe, by a gotk-sync.yaml or a FluxInstance, each path once.
func Roots(files Files) (roots []Root, err error) {
	for _, file := range files.Paths() {
		if ext := path.Ext(file); ext != ".yaml" && ext != ".yml" {
			continue
		}
		described, err := rootsIn(files, file)
		if err != nil {
			return nil, err
		}
		roots = append(roots, described...)
	}
	// Of two files that name one path, the one inside that path counts. Flux's own files come before a FluxInstance.
	rank := func(r Root) int {
		switch {
		case !Within(r.File, r.Path()):
			return 3
		case r.Instance != nil:
			return 1
		case r.Version == "": // gotk-components.yaml is missing
			return 2
		}
		return 0
	}
	slices.SortStableFunc(roots, func(a, b Root) int {
		return cmp.Or(cmp.Compare(a.Path(), b.Path()), rank(a)-rank(b))
	})
	var distinct []Root
	for _, root := range roots {
		if last := len(distinct) - 1; last >= 0 && distinct[last].Path() == root.Path() {
			distinct[last].OtherFiles = append(distinct[last].OtherFiles, root.File)
		} else {
			distinct = append(distinct, root)
		}
	}
	return distinct, nil
}

// rootsIn reads a file whole only if it may describe a cluster.
func rootsIn(files Files, file string) ([]Root, error) {
	if path.Base(file) == render.SyncFile {
		content, err := files.Read(file)
		if err != nil && !errors.Is(err, flux.ErrLimit) { // the build reports a limit
			return nil, err
		}
		return []Root{bootstrapped(files, file, content)}, nil
	}
	for _, words := range [][]string{{operator.Kind, "instance:", `"instance"`}, {"sync:", `"sync"`}} {
		if found, err := scan.Mentions(files, file, words...); !found {
			return nil, err
		}
	}
	content, err := files.Read(file)
	return instancesIn(file, content), err
}

// Within reports whether a path is a folder, or is inside it.
func Within(name, dir string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }

// bootstrapped reads a gotk-sync.yaml. For one that is a placeholder or does not parse, it assumes the usual
// content. The build then reports what is wrong with the file.
func bootstrapped(files Files, file string, content []byte) Root {
	folder := path.Dir(file)
	root := PlainRoot(render.Layout{Path: path.Dir(folder), Namespace: path.Base(folder)}, "", "")
	root.File, root.Folder = file, folder
	components, _ := files.Read(path.Join(folder, render.ComponentsFile)) // Flux may be installed in another way
	root.Version = render.VersionIn(components)
	if _, err := flux.CheckYAML(file, content); err != nil {
		return root
	}
	objects, _ := ssautils.ReadObjects(bytes.NewReader(content))
	sources := kube.AllAs[kube.Source](objects, sourcev1.GitRepositoryKind)
	for _, ks := range kube.AllAs[kustomizev1.Kustomization](objects, kustomizev1.KustomizationKind) {
		if source := kube.Named(sources, ks.Spec.SourceRef.Name); source != nil && !strings.Contains(ks.Spec.Path, "${") {
			root.Kustomization, root.Source = ks, source
			break
		}
	}
	return root
}

// SameName reports whether two URLs have the same owner and name. One repository can have several hosts.
func SameName(a, b string) bool { return nameIn(a) == nameIn(b) }

func nameIn(url string) string {
	url = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(url), "/"), ".git")
	url = strings.Replace(url, "/_git/", "/", 1) // Azure DevOps has this over HTTPS only
	parts := strings.FieldsFunc(url, func(r rune) bool { return r == '/' || r == ':' })
	return path.Join(parts[max(0, len(parts)-2):]...)
}

// HasFolder reports whether any of the files is in a folder.
func HasFolder(files Files, dir string) bool {
	return slices.ContainsFunc(files.Paths(), func(file string) bool { return Within(file, dir) })
}

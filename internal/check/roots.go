package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

const defaultNamespace = "flux-system"

// Root is where one cluster starts to read a repository.
type Root struct {
	Kustomization *kustomizev1.Kustomization
	Source        *sourcev1.GitRepository
	// File describes the cluster; empty if the root is assumed to be the one that install would write.
	File string
	// Flux is the cluster's version; empty if the repository does not fix it.
	Flux string
	// Operator is true for a cluster that a FluxInstance describes.
	Operator bool
	// outside are those of Flux's own objects that the root Kustomization does not apply, as far as they are known.
	outside []scan.Object
	// lenient lets builds succeed in spite of unset variables.
	lenient bool
}

// Path returns the folder that the root Kustomization applies.
func (r Root) Path() string { return render.Path(r.Kustomization) }

// Roots returns the clusters that the files describe, by a gotk-sync.yaml or a FluxInstance, each path once.
func Roots(files scan.Files) (roots []Root, err error) {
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
	// Of two files that name one path, the one inside that path counts.
	outside := func(r Root) int {
		if Within(r.File, r.Path()) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(roots, func(a, b Root) int {
		return cmp.Or(cmp.Compare(a.Path(), b.Path()), outside(a)-outside(b))
	})
	return slices.CompactFunc(roots, func(a, b Root) bool { return a.Path() == b.Path() }), nil
}

// rootsIn reads a file whole only if it may describe a cluster.
func rootsIn(files scan.Files, file string) ([]Root, error) {
	if path.Base(file) == render.SyncFile {
		content, err := files.Read(file)
		if err != nil && !errors.Is(err, flux.ErrLimit) { // the build reports a limit
			return nil, err
		}
		return []Root{bootstrapped(files, file, content)}, nil
	}
	for _, words := range [][]string{{operator.Kind, "instance"}, {"sync"}} {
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
func bootstrapped(files scan.Files, file string, content []byte) Root {
	folder := path.Dir(file)
	root := Assume(&config.Config{Target: config.Target{Path: path.Dir(folder), Namespace: path.Base(folder)}})
	root.File = file
	components, _ := files.Read(path.Join(folder, render.ComponentsFile)) // Flux may be installed in another way
	root.Flux = render.VersionIn(components)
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

// Assume returns the root that install would write for a config.
func Assume(cfg *config.Config) Root {
	namespace := cmp.Or(cfg.Namespace, defaultNamespace)
	name := metav1.ObjectMeta{Namespace: namespace, Name: namespace}
	source := &sourcev1.GitRepository{ObjectMeta: name, Spec: sourcev1.GitRepositorySpec{
		Reference:         &sourcev1.GitRepositoryRef{Branch: cmp.Or(cfg.Branch, "main")},
		SecretRef:         &meta.LocalObjectReference{Name: cmp.Or(cfg.SecretName, "flux-system")},
		RecurseSubmodules: *cmp.Or(cfg.RecurseSubmodules, new(false)),
		SparseCheckout:    cfg.SparseCheckout,
	}}
	if !cfg.Source.IsZero() {
		source.Spec.URL = cfg.Source.HTTPS()
	}
	settings := cmp.Or(cfg.Root, &config.Root{})
	if len(settings.Ignore) > 0 {
		source.Spec.Ignore = new(strings.Join(settings.Ignore, "\n"))
	}
	ks := &kustomizev1.Kustomization{ObjectMeta: name, Spec: kustomizev1.KustomizationSpec{
		Path: render.Dotted(cmp.Or(cfg.Path, ".")), Interval: metav1.Duration{Duration: 10 * time.Minute},
		Prune: *cmp.Or(settings.Prune, new(true)), Wait: settings.Wait,
		SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: sourcev1.GitRepositoryKind, Name: namespace},
	}}
	return Root{Kustomization: ks, Source: source, Flux: cmp.Or(cfg.Version, flux.DefaultVersion)}
}

// Repository is one version of a repository's files.
type Repository struct {
	scan.Files
	// URLs are addresses of the repository, beside those that its files name.
	URLs []string
}

// scan builds a root. Live are the Kustomizations of a cluster that has applied an earlier version.
// If the cluster's path leaves out Flux's folder, it updates root to what an install applies from that folder.
func (r Repository) scan(ctx context.Context, root *Root, live []*kustomizev1.Kustomization) (*scan.Result, error) {
	tree, err := r.scanOnce(ctx, root, live)
	if err != nil || tree.Root.File != "" || tree.Root.Err != nil || path.Base(root.File) != render.SyncFile {
		return tree, err
	}
	root.outside, _ = scan.Folder(r.Files, path.Dir(root.File)) // Flux never builds it, so an error stops nothing
	sync, _ := render.ReadSync(unwrap(root.outside), root.Kustomization.Namespace)
	if sync.Root == nil || sync.Source == nil || strings.Contains(sync.Root.Spec.Path, "${") {
		return tree, nil
	}
	root.Kustomization, root.Source = sync.Root, sync.Source
	return r.scanOnce(ctx, root, live)
}

func (r Repository) scanOnce(ctx context.Context, root *Root, live []*kustomizev1.Kustomization) (*scan.Result, error) {
	urls := append(slices.Clone(r.URLs), root.Source.Spec.URL)
	return scan.Run(ctx, r.Files, scan.Options{
		Root: root.Kustomization, Source: root.Source, Live: live,
		Strict: !root.lenient && scan.IsStrict(root.outside, root.Flux != "" && flux.StrictSubstitution(root.Flux)),
		SameRepo: func(url string) bool {
			return slices.ContainsFunc(urls, func(own string) bool { return SameName(own, url) })
		},
	})
}

// SameName reports whether two URLs have the same owner and name. One repository can have several hosts.
func SameName(a, b string) bool { return nameIn(a) == nameIn(b) }

func nameIn(url string) string {
	url = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(url), "/"), ".git")
	url = strings.Replace(url, "/_git/", "/", 1) // Azure DevOps has this over HTTPS only
	parts := strings.FieldsFunc(url, func(r rune) bool { return r == '/' || r == ':' })
	return path.Join(parts[max(0, len(parts)-2):]...)
}

func (r Repository) hasFolder(dir string) bool {
	return slices.ContainsFunc(r.Paths(), func(file string) bool { return Within(file, dir) })
}

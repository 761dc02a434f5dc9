package check

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/impact"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
	"github.com/fluxstrap/fluxstrap/internal/startup"
)

// Base is the commit that the files are compared with.
type Base struct {
	Repository
	Commit string
	// History is called only if something is deleted.
	History func() (History, error)
}

// Report is what Run found for one cluster.
type Report struct {
	// Flux is the cluster's version, if it is known.
	Flux     string
	Findings finding.List
	// Comparison is nil without a Base.
	Comparison *Comparison
	// Secrets are values that the findings may quote.
	Secrets []secret.Value
	// Skipped is true if the cluster's folder is not there. A finding says why.
	Skipped bool
}

// Run judges one cluster's part of a repository. Base may be nil.
func Run(ctx context.Context, target Target, now Repository, base *Base) (Report, error) {
	root := target.Root
	if skipped := target.skipped(now); skipped != nil {
		return Report{Flux: root.Flux, Findings: finding.List{*skipped}, Skipped: true}, nil
	}
	var before *scan.Result
	var applied impact.Before
	if base != nil {
		earlier := *cmp.Or(target.Before, &root)
		earlier.lenient = true // a cluster still has the objects of a build that has started to fail
		var err error
		before, err = base.scan(ctx, &earlier, nil)
		if err != nil {
			return Report{}, err
		}
		applied = impact.Apply(before)
	}
	tree, err := now.scan(ctx, &root, applied.Kustomizations)
	if err != nil {
		return Report{}, err
	}
	report := Report{Flux: cmp.Or(versionIn(tree.Root.Objects), root.Flux)}
	report.Secrets = append(tree.Secrets(), before.Secrets()...)
	if base != nil {
		change := change{before: before, after: tree, applied: applied, base: base}
		report.Comparison, report.Findings, err = change.compare(ctx)
		if err != nil {
			return Report{}, err
		}
	}
	subject := root.subject(target.Config, tree, now)
	prerequisites := subject.checkPrerequisites(ctx, target.Config)
	report.Findings = slices.Concat(report.Findings, prerequisites, Tree(subject))
	return report, ctx.Err()
}

func (r Root) subject(cfg *config.Config, tree *scan.Result, files scan.Files) Subject {
	if ks := tree.Root.Kustomization; cfg.SOPS != nil && ks.Spec.Decryption == nil { // install will add it
		name := cmp.Or(cfg.SOPS.SecretName, "sops-age")
		ks.Spec.Decryption = &kustomizev1.Decryption{SecretRef: &meta.LocalObjectReference{Name: name}}
	}
	s := Subject{
		Tree: tree, Files: files, Flux: cmp.Or(versionIn(tree.Root.Objects), r.Flux),
		CRDs:       kube.AllAs[apiextensionsv1.CustomResourceDefinition](unwrap(r.outside), "CustomResourceDefinition"),
		Controller: controllerIn(slices.Concat(tree.Root.Objects, r.outside), flux.Kustomize),
		Given:      Supplied(cfg, tree), Verbose: cfg.Verbose,
	}
	if r.Operator {
		s.Given.Groups = []string{operator.Group}
	}
	return s
}

// skipped explains a cluster whose folder is missing for a reason that is no fault, and is nil for any other.
func (t Target) skipped(now Repository) *finding.Finding {
	root, folder := t.Root, render.Dotted(t.Root.Path())
	var f finding.Finding
	switch {
	case now.hasFolder(root.Path()):
		return nil
	case t.Removed:
		f = finding.PlanStalls.Warnf("%s is gone: a cluster that still follows it stops syncing, and deletes nothing", folder).
			Fixf("if the folder has moved, run install with the new --path and --allow %s", finding.SyncTarget)
	case root.File == "" && !t.Named:
		f = finding.BuildUnknown.Unknownf("not checked: %s does not exist yet; install creates it", folder)
	case cmp.Or(root.Source.Kind, sourcev1.GitRepositoryKind) != sourcev1.GitRepositoryKind:
		f = finding.BuildUnknown.Unknownf("not checked: %s is a path in the artifact of %s, and not in this repository",
			folder, root.Source.Spec.URL)
	case t.Before == nil && strings.Contains("/"+path.Dir(root.File)+"/", "/"+root.Path()+"/"):
		f = finding.BuildUnknown.Unknownf("not checked: %s is a copy from a repository that has %s at its top",
			root.File, folder)
	default:
		return nil
	}
	return &f
}

// Supplied returns what install puts into the cluster for a config, before Flux starts.
func Supplied(cfg *config.Config, tree *scan.Result) (given startup.Given) {
	namespace := tree.Root.Kustomization.Namespace
	for kind, inputs := range map[string][]config.Input{"Secret": cfg.Secrets, "ConfigMap": cfg.ConfigMaps} {
		for _, input := range inputs {
			ref := scan.Ref{Kind: kind, Namespace: cmp.Or(input.Namespace, namespace), Name: input.Name}
			given.Objects = append(given.Objects, ref, scan.Ref{Kind: "Namespace", Name: ref.Namespace})
		}
	}
	for _, b := range tree.Builds() {
		d := b.Kustomization.Spec.Decryption
		if cfg.SOPS == nil || d == nil || d.SecretRef == nil || b.Kustomization.Namespace != namespace {
			continue
		}
		key := scan.Ref{Kind: "Secret", Namespace: namespace, Name: cmp.Or(cfg.SOPS.SecretName, d.SecretRef.Name)}
		if !slices.Contains(given.Objects, key) {
			given.Objects = append(given.Objects, key)
		}
	}
	return given
}

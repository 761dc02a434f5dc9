package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/startup"
)

// checkPrerequisites finds each prerequisite of a config in the files, and adds what it brings to the Subject.
func (s *Subject) checkPrerequisites(ctx context.Context, cfg *config.Config) (findings finding.List) {
	builds := s.Tree.Builds()
	// A build that fails, or that is not complete, may contain the HelmRelease.
	open := slices.ContainsFunc(builds, func(b scan.Build) bool { return b.Err != nil || b.Partial })
	for _, wanted := range cfg.Prerequisites {
		var objects []scan.Object
		var err error
		if wanted.Path != "" {
			objects, err = prereq.Folder(ctx, s.Files, builds, wanted.Path)
		}
		switch tree := prereq.TreeOf(builds); {
		case err != nil:
			findings = append(findings, finding.PrerequisiteSource.
				Failf("folder %s cannot be installed before Flux", wanted.Path).With(err.Error()).At(cfg.File, 0).
				Fixf("correct %s, or remove the prerequisite", wanted.Path))
		case wanted.Path == "" && tree.HelmRelease(wanted.Release()) == nil:
			status := finding.Fail
			if open {
				status = finding.Warn
			}
			findings = append(findings, finding.PrerequisiteSource.
				Isf(status, "HelmRelease %s is a prerequisite, but no Kustomization of this cluster builds it", wanted.Release()).
				At(cfg.File, 0).Fixf("%s", tree.MissingFix(wanted)))
		default:
			s.Prerequisites = append(s.Prerequisites, wanted.String())
			AddPrerequisite(&s.Given, s.Tree, wanted, objects)
		}
	}
	return findings
}

// AddPrerequisite adds what a prerequisite puts into the cluster before Flux starts. The objects are a folder's.
func AddPrerequisite(given *startup.Given, tree *scan.Result, wanted config.Prerequisite, objects []scan.Object) {
	addNamespace := func(name string) { given.Objects = append(given.Objects, scan.Ref{Kind: "Namespace", Name: name}) }
	for _, o := range objects {
		if kind, isCRD := o.DefinedKind(); isCRD {
			given.Objects = append(given.Objects, startup.CRDRef(kind.Group, kind.Kind))
		} else {
			given.Objects = append(given.Objects, o.Ref())
			addNamespace(o.GetNamespace())
		}
	}
	if wanted.Path != "" {
		return
	}
	if release := prereq.TreeOf(tree.Builds()).HelmRelease(wanted.Release()); release != nil {
		given.Charts = append(given.Charts, release.Ref())
		if wanted.HelmRelease != "" {
			addNamespace(cmp.Or(release.Field("spec.targetNamespace"), release.GetNamespace()))
		}
	}
}

package preflight

import (
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"

	offline "github.com/fluxstrap/fluxstrap/internal/check"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Only the root path can fail a run: Flux stalls on it, while a broken child leaves the rest working.

func where(o scan.Object) string { return ssautils.FmtUnstructured(o.Unstructured) + " in " + o.File }

// tree runs the checks of `fluxstrap check`, with what the cluster adds to them.
func tree(s subject) finding.List {
	if s.plan.Tree == nil {
		return nil
	}
	cluster := &offline.Cluster{Listed: s.Cluster.Err == nil && s.Cluster.Objects.Err == nil}
	for _, o := range s.Cluster.Objects.Value {
		cluster.Objects = append(cluster.Objects, scan.Object{Unstructured: o}.Ref())
	}
	for _, o := range s.plan.AppliedBeforeFlux() {
		cluster.Applied = append(cluster.Applied, scan.Object{Unstructured: o}.Ref())
	}
	given := offline.Supplied(s.Config, s.plan.Tree)
	for _, q := range s.plan.Prerequisites {
		offline.AddPrerequisite(&given, s.plan.Tree, q.Prerequisite, q.Built)
	}
	if s.plan.Operator != nil {
		given.Groups = []string{operator.Group}
	}
	findings := offline.Tree(offline.Subject{
		Tree: s.plan.Tree, Files: s.plan.Commit.Files(), Flux: s.plan.Components.Version, CRDs: s.plan.CRDs(),
		Controller: kube.Named(kube.AllAs[appsv1.Deployment](s.plan.Wanted(), "Deployment"), flux.Kustomize),
		Given:      given, Cluster: cluster, Verbose: s.Config.Verbose,
	})
	// Where the cluster shows that the run would fail, that finding replaces the warning about the same cause.
	upgrade := strictUpgrade(s)
	findings = slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return f.ID == finding.BuildVariables && upgrade != nil ||
			f.ID == finding.StartDeadlock && slices.ContainsFunc(s.unservedKinds(), func(o scan.Object) bool {
				return o.File == f.File
			})
	})
	return slices.Concat(rootBuild(s, findings), upgrade, findings)
}

// rootBuild says what the other findings leave open about the cluster's path.
func rootBuild(s subject, others finding.List) finding.List {
	root, path := s.plan.Tree.Root, render.Dotted(s.plan.Layout.Path)
	switch ignored := s.ignoredFluxFile(); {
	case ignored != "":
		return one(finding.BuildRoot.Failf("an ignore rule or the sparse checkout hides %s from Flux", ignored).
			Fixf("include %s again, in .sourceignore, the source's spec.ignore or --sparse-checkout",
				s.plan.Layout.Dir()))
	case slices.ContainsFunc(others, func(f finding.Finding) bool { return f.ID == finding.BuildRoot }):
		return nil
	case root.Unknown != "":
		return one(finding.BuildRoot.Unknownf("%s cannot be built in full from here: %s", path, root.Unknown))
	}
	return one(finding.BuildRoot.Passf("%s builds, to %s", path, finding.Count(len(root.Objects), "object")))
}

// strictUpgrade finds the Kustomizations that work today, and that Flux 2.9 would stop.
func strictUpgrade(s subject) (findings finding.List) {
	for _, b := range s.plan.Tree.Children {
		k := b.Kustomization
		if b.Err != nil && len(b.Unset) > 0 && s.turnsStrict() && s.existsInCluster(k.Kind, k.Namespace, k.Name) {
			findings = append(findings, finding.BuildInputs.Failf("the upgrade would break %s: "+
				"from Flux 2.9, a variable that nothing sets is an error", b.Ref()).
				With("unset: "+strings.Join(b.UnsetNames(), ", ")).At(b.Unset[0].File, 0).
				Fixf("set each, give it a default as in ${VAR:=}, or escape it as $${VAR}"))
		}
	}
	return findings
}

// ignoredFluxFile returns a file of Flux's own that its source would leave out of the artifact, if there is one.
func (s subject) ignoredFluxFile() string {
	writesFiles := s.plan.Rendered && s.plan.Operator == nil
	for _, file := range []string{s.plan.Layout.File(render.ComponentsFile), s.plan.Layout.File(render.SyncFile)} {
		// The build has read the same ignore files, so there is no error here.
		if ignored, _ := scan.Ignored(s.plan.Commit.Files(), s.plan.Source, file); ignored && writesFiles {
			return file
		}
	}
	return ""
}

func (s subject) turnsStrict() bool {
	have := s.plan.Installed.Components
	return have != nil && !flux.StrictSubstitution(have.Version) && flux.StrictSubstitution(s.plan.Components.Version)
}

// existsInCluster reports whether the cluster holds the object already.
func (s subject) existsInCluster(kind, namespace, name string) bool {
	for _, o := range s.Cluster.Objects.Value {
		if o.GetKind() == kind && o.GetNamespace() == namespace && o.GetName() == name {
			return true
		}
	}
	return false
}

func controllersNeeded(s subject) finding.List {
	missing := flux.Without(s.plan.Needs().Components, s.plan.Choice.Components)
	if len(missing) == 0 {
		return nil
	}
	var orphans []string
	for _, o := range s.plan.Built() {
		if kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind()); slices.Contains(missing, kind.Owner) {
			orphans = append(orphans, where(o))
		}
	}
	// An install that lacks a controller already is not made worse by a run that leaves it so.
	status := finding.Warn
	if sizing.Named(s.Config.Sizing) || !s.plan.Empty() && slices.ContainsFunc(s.plan.Tree.Root.Objects,
		func(o scan.Object) bool { return slices.Contains(orphans, where(o)) }) {
		status = finding.Fail
	}
	return one(finding.BuildControllers.Isf(status, "the repository contains objects that only %s can serve",
		strings.Join(missing, " and ")).
		With(finding.First(5, orphans)...).
		Fixf("add --components-extra %s, or choose a larger --profile", strings.Join(missing, ",")))
}

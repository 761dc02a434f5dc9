package preflight

import (
	"errors"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Only the root path can fail a run: Flux stalls on it, while a broken child leaves the rest working.

func where(o scan.Object) string { return ssautils.FmtUnstructured(o.Unstructured) + " in " + o.File }

const (
	remoteBaseProblem = "needs a remote base, which lockdown (--no-remote-bases) does not allow"
	remoteBaseFix     = "copy the base into the repository, or give it its own GitRepository and Kustomization"
)

func rootBuild(s subject) finding.List {
	if s.plan.Tree == nil {
		return nil
	}
	root, path := s.plan.Tree.Root, render.Dotted(s.plan.Layout.Path)
	stray, isStray := errors.AsType[*scan.NotManifestError](root.Err)
	ignored := s.ignoredFluxFile()
	switch {
	case ignored != "":
		return one(finding.BuildRoot.Failf("an ignore rule or the sparse checkout hides %s from Flux", ignored).
			Fixf("let %s back in, in .sourceignore, the source's spec.ignore or --sparse-checkout",
				s.plan.Layout.Dir()))
	case isStray:
		return one(finding.BuildRoot.Failf("%s is not a Kubernetes manifest, and would stall the sync", stray.File).
			With(stray.Err.Error()).
			Fixf("list it in .sourceignore, or move it out of %s", path))
	case root.Err != nil:
		return one(finding.BuildRoot.Failf("%s does not build", path).With(root.Err.Error()).
			Fixf("correct that error in Git, and push"))
	case s.forbidsRemoteBase(root):
		return one(finding.BuildRoot.Failf("%s %s", path, remoteBaseProblem).With(root.RemoteBase).Fixf(remoteBaseFix))
	case root.Unknown != "":
		return one(finding.BuildRoot.Unknownf("%s cannot be built in full from here: %s", path, root.Unknown))
	}
	return one(finding.BuildRoot.Passf("%s builds, to %s", path, finding.Count(len(root.Objects), "object")))
}

// ignoredFluxFile returns a file of Flux's own that its source would leave out of the artifact, if there is one.
func (s subject) ignoredFluxFile() string {
	for _, file := range []string{s.plan.Layout.File(render.ComponentsFile), s.plan.Layout.File(render.SyncFile)} {
		// The build has read the same ignore files, so there is no error here.
		if ignored, _ := scan.Ignored(s.plan.Commit.Files(), s.plan.Source, file); ignored && s.plan.Rendered {
			return file
		}
	}
	return ""
}

func childBuilds(s subject) (findings finding.List) {
	if s.plan.Tree == nil {
		return nil
	}
	var unknown []string
	for _, b := range s.plan.Tree.Children {
		k := b.Kustomization
		switch name := k.Namespace + "/" + k.Name; {
		case b.Err != nil && len(b.Unset) > 0 && s.turnsStrict() && s.existsInCluster(k.Kind, k.Namespace, k.Name):
			findings = append(findings, finding.BuildInputs.Failf("the upgrade would break Kustomization %s: "+
				"from Flux 2.9, a variable that nothing sets is an error", name).
				With("unset: "+strings.Join(b.UnsetNames(), ", ")).
				Fixf("set each, give it a default as in ${VAR:=}, or escape it as $${VAR}"))
		case b.Err != nil:
			findings = append(findings, finding.BuildChild.Warnf("Kustomization %s does not build", name).
				With(b.Err.Error()).Fixf("correct that error in Git, and push"))
		case s.forbidsRemoteBase(b):
			findings = append(findings, finding.BuildChild.Warnf("Kustomization %s %s", name, remoteBaseProblem).
				With(b.RemoteBase).Fixf(remoteBaseFix))
		case b.Unknown != "":
			unknown = append(unknown, name+": "+b.Unknown)
		}
	}
	if unknown != nil {
		findings = append(findings, finding.BuildChild.Unknownf("%s cannot be built in full from here",
			finding.Count(len(unknown), "Kustomization")).With(first(5, unknown)...))
	}
	return findings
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

func inputs(s subject) (findings finding.List) {
	for i, b := range s.plan.Builds() {
		status := finding.Warn
		if i == 0 {
			status = finding.Fail
		}
		for _, ref := range b.Missing {
			findings = append(findings, finding.BuildInputs.Isf(status,
				"Kustomization %s needs %s, which neither Git nor the cluster holds", b.Kustomization.Name, ref).
				Fixf("create it in namespace %s first", ref.Namespace))
		}
	}
	return findings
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
	return one(finding.BuildControllers.Isf(status, "the repository holds objects that only %s can serve",
		strings.Join(missing, " and ")).
		With(first(5, orphans)...).
		Fixf("add --components-extra %s, or take a larger --profile", strings.Join(missing, ",")))
}

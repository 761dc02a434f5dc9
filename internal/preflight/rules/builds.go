package rules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Builds reports each Kustomization that does not build, or that can be built only in part.
func (Catalog) Builds() Rule {
	return Rule{
		IDs:   []finding.ID{finding.BuildRoot, finding.BuildChild, finding.BuildUnknown},
		Needs: Tree,
		Run:   builds,
	}
}

func builds(p *Pass) (findings finding.List) {
	noRemoteBases := p.Tree.Flux.Arguments(flux.Kustomize).Bool("--no-remote-bases", false)
	for _, b := range p.Tree.Builds() {
		switch {
		case errors.Is(b.Err, scan.ErrUnset): // the rule for variables says more
		case b.Err != nil:
			findings = append(findings, failedBuild(p, b))
		case b.RemoteBase != "" && noRemoteBases:
			id, name := subjectOf(p, b)
			findings = append(findings, p.Report(b, p.Field(b, "spec.path"), Certain,
				id.Newf("%s needs a remote base, which lockdown (--no-remote-bases) does not allow", name).With(b.RemoteBase).
					Fixf("copy the base into the repository, or give it its own GitRepository and Kustomization")))
		case b.SourceUnknown || b.Kustomization.Spec.KubeConfig != nil:
			findings = append(findings, otherSource.about(b.Ref().String()+": "+b.Unknown))
		case b.Partial:
			findings = append(findings, partialBuild.about(b.Ref().String()+": "+b.Unknown))
		}
	}
	if p.HasCluster() {
		rootFails := slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.ID == finding.BuildRoot })
		return slices.Concat(findings, rootBuild(p, rootFails), unknownBuilds(p))
	}
	if len(findings.Failures()) == 0 &&
		!slices.ContainsFunc(p.Tree.Builds(), func(b scan.Build) bool { return b.Err != nil }) {
		findings = append(findings, countBuilds(p))
	}
	return findings
}

func countBuilds(p *Pass) finding.Finding {
	var whole, inPart int
	for _, b := range p.Tree.Builds() {
		switch {
		case b.SourceUnknown || b.Kustomization.Spec.KubeConfig != nil:
		case !b.Partial:
			whole++
		case len(b.Objects) > 0:
			inPart++
		}
	}
	built := finding.Count(whole, "Kustomization")
	if inPart > 0 {
		built += fmt.Sprintf(" in full and %d in part", inPart)
	}
	return finding.BuildRoot.Passf("built %s, with %s", built, finding.Count(len(p.Tree.Objects()), "object"))
}

// rootBuild says what the other findings leave open about the cluster's path.
func rootBuild(p *Pass, fails bool) finding.List {
	root, dir := p.Tree.Root, render.Dotted(p.Plan.Layout.Path)
	switch {
	case fails || root.Err != nil:
		return nil
	case root.Unknown != "":
		return one(finding.BuildRoot.Unknownf("%s cannot be built in full from here: %s", dir, root.Unknown))
	}
	return one(finding.BuildRoot.Passf("%s builds, to %s", dir, finding.Count(len(root.Objects), "object")))
}

// unknownBuilds is all that a command with a cluster says about it: the cluster shows the rest.
func unknownBuilds(p *Pass) finding.List {
	var lines []string
	for _, b := range p.Tree.Children {
		if b.Err == nil && b.Unknown != "" {
			lines = append(lines, b.Kustomization.Namespace+"/"+b.Kustomization.Name+": "+b.Unknown)
		}
	}
	if lines == nil {
		return nil
	}
	return finding.List{finding.BuildChild.Unknownf("%s cannot be built in full from here",
		finding.Count(len(lines), "Kustomization")).With(first(p, 5, lines)...)}
}

// subjectOf returns the check that a build's failure belongs to, and what to call the build.
func subjectOf(p *Pass, b scan.Build) (finding.ID, string) {
	if isRoot(p, b) {
		return finding.BuildRoot, render.Dotted(render.Path(b.Kustomization))
	}
	return finding.BuildChild, b.Ref().String()
}

// buildPrefix matches the start of an error that names the folder, which two builds with one cause do not share.
var buildPrefix = regexp.MustCompile(`^build \S+: `)

func failedBuild(p *Pass, b scan.Build) finding.Finding {
	id, name := subjectOf(p, b)
	f := id.Newf("%s does not build", name).With(buildPrefix.ReplaceAllString(b.Err.Error(), ""))
	dir := render.Path(b.Kustomization)
	stray, isStray := errors.AsType[*scan.NotManifestError](b.Err)
	inFile, isInFile := errors.AsType[*scan.FileError](b.Err)
	_, isWrongPath := errors.AsType[*scan.PathError](b.Err)
	var at Place
	switch {
	case isStray:
		at.File = stray.File
		f = id.Newf("%s is not a Kubernetes manifest, and stops the build of %s", stray.File, name).With(stray.Err.Error()).
			Fixf("list it in .sourceignore, or move it out of %s", render.Dotted(dir))
	case isInFile:
		at = Place{inFile.File, inFile.Line}
		f = f.Fixf("correct %s", at)
	case isWrongPath && b.File != "":
		at = p.Field(b, "spec.path")
		f = f.Fixf("correct spec.path in %s, or add that folder", at)
	case isWrongPath:
		f = f.Fixf("correct the path, or add that folder")
	default:
		at.File = cmp.Or(kustomizationFile(p.Tree.Files, dir), b.File)
		f = f.Fixf("correct the kustomization or patch that this message is about, starting from %s",
			cmp.Or(at.File, render.Dotted(dir)))
	}
	return p.Report(b, at, Certain, f)
}

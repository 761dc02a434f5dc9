package preflight

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Keys of a kustomization file that can move or rename an object, the likeliest first.
var movingKeys = []*regexp.Regexp{
	regexp.MustCompile(`^(namespace|namePrefix|nameSuffix)\s*:`),
	regexp.MustCompile(`^(transformers|replacements|components|patches\w*)\s*:`),
}

// movedFlux refuses a build that moves or renames Flux's own objects. The controllers would start beside their
// ServiceAccounts, Service and Secret, or a second Flux would.
func movedFlux(s subject) finding.List {
	if s.plan.Tree == nil {
		return nil
	}
	layout, built := s.plan.Layout, s.plan.Tree.Root.Objects
	exists := func(kind, name string) bool {
		return slices.ContainsFunc(built, func(o scan.Object) bool {
			return o.GetKind() == kind && o.GetName() == name && o.GetNamespace() == layout.Namespace
		})
	}
	var moved []string
	for _, o := range built {
		kind, component := o.GetKind(), o.GetLabels()[flux.ComponentLabel]
		var isMoved bool
		switch {
		case o.File == layout.File(render.SyncFile):
			isMoved = (kind == sourcev1.GitRepositoryKind || kind == kustomizev1.KustomizationKind) &&
				!exists(kind, layout.Namespace)
		case o.File != layout.File(render.ComponentsFile) || o.GetLabels()[manifestgen.PartOfLabelKey] == "":
		case kind == "Namespace":
			isMoved = o.GetName() != layout.Namespace
		case component != "" && (kind == "Deployment" || kind == "ServiceAccount"):
			isMoved = !exists(kind, component) // a shard is a renamed copy, beside its original
		}
		if isMoved && !o.Encrypted {
			moved = append(moved, "it would become "+ssautils.FmtUnstructured(o.Unstructured))
		}
	}
	if moved == nil {
		return nil
	}
	return one(finding.BuildRoot.Failf("%s moves or renames Flux's own objects", s.mover()).With(finding.First(3, moved)...).
		Fixf("move that setting, with your own manifests, to a subfolder that does not include %s", layout.Dir()))
}

// mover finds the line that most likely moves Flux's objects.
func (s subject) mover() string {
	if spec := s.plan.Tree.Root.Kustomization.Spec; spec.TargetNamespace+spec.NamePrefix+spec.NameSuffix != "" {
		return "the root Kustomization's targetNamespace, namePrefix or nameSuffix"
	}
	files := s.plan.Commit.Files()
	for _, key := range movingKeys {
		for _, dir := range []string{s.plan.Layout.Path, s.plan.Layout.Dir()} {
			file := render.Kustomization(files, dir)
			// The line is that of the file as the user has it, before our entries are added.
			for i, line := range strings.Split(string(s.plan.Commit.Base.Content(file)), "\n") {
				harmless := strings.TrimSpace(line) == "namespace: "+s.plan.Layout.Namespace
				if key.MatchString(line) && !harmless {
					return fmt.Sprintf("%s:%d (%s)", file, i+1, strings.TrimSpace(line))
				}
			}
		}
	}
	return "a transformer or patch in " + render.Dotted(s.plan.Layout.Path)
}

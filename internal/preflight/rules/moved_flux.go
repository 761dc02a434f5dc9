package rules

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// MovedFlux refuses a build that moves or renames Flux's own objects. The controllers would start beside their
// ServiceAccounts, Service and Secret, or a second Flux would.
func (Catalog) MovedFlux() Rule {
	return Rule{IDs: []finding.ID{finding.BuildRoot}, For: Check | Install, Needs: Tree, Run: movedFlux}
}

func movedFlux(p *Pass) finding.List {
	if p.Tree.Flux.Folder == "" {
		return nil
	}
	layout := render.Layout{Path: path.Dir(p.Tree.Flux.Folder), Namespace: path.Base(p.Tree.Flux.Folder)}
	built := p.Tree.Root.Objects
	// A folder that is not named after Flux's namespace was not written by an install.
	if !p.HasCluster() &&
		p.Tree.Start.Kustomization.Namespace+p.Tree.Start.Kustomization.Name != layout.Namespace+layout.Namespace {
		return nil
	}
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
	return one(finding.BuildRoot.Failf("%s moves or renames Flux's own objects", mover(p, layout)).
		With(finding.First(3, moved)...).
		Fixf("move that setting, with your own manifests, to a subfolder that does not include %s", layout.Dir()))
}

// Keys of a kustomization file that can move or rename an object, the likeliest first.
var movingKeys = []*regexp.Regexp{
	regexp.MustCompile(`^(namespace|namePrefix|nameSuffix)\s*:`),
	regexp.MustCompile(`^(transformers|replacements|components|patches\w*)\s*:`),
}

// mover finds the line that most likely moves Flux's objects.
func mover(p *Pass, layout render.Layout) string {
	if spec := p.Tree.Root.Kustomization.Spec; spec.TargetNamespace+spec.NamePrefix+spec.NameSuffix != "" {
		return "the root Kustomization's targetNamespace, namePrefix or nameSuffix"
	}
	for _, key := range movingKeys {
		for _, dir := range []string{layout.Path, layout.Dir()} {
			file := kustomizationFile(p.Tree.Files, dir)
			content, _ := p.Tree.Files.Read(file) // there may be no such file
			if p.HasCluster() {                   // the line is that of the file as the user has it, before our entries are added
				content = p.Plan.Base.Content(file)
			}
			for i, line := range strings.Split(string(content), "\n") {
				harmless := strings.TrimSpace(line) == "namespace: "+layout.Namespace
				if key.MatchString(line) && !harmless {
					return fmt.Sprintf("%s:%d (%s)", file, i+1, strings.TrimSpace(line))
				}
			}
		}
	}
	return "a transformer or patch in " + render.Dotted(layout.Path)
}

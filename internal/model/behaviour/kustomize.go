package behaviour

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

func componentsBesideGenerators(c *cluster) (touched []Touched) {
	for _, b := range c.Tree.Builds() {
		for _, file := range b.Inputs {
			if !slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file)) {
				continue
			}
			content, _ := c.Tree.Files.Read(file) // the build has read it
			var k types.Kustomization
			if k.Unmarshal(content) != nil || k.Components == nil || k.ConfigMapGenerator == nil && k.SecretGenerator == nil {
				continue
			}
			if o, found := c.byRef[b.Ref()]; found {
				touched = append(touched, Touched{Object: o, Note: file})
			}
		}
	}
	return touched
}

// skippedObjects are those that exist, and that kustomize-controller therefore does not apply again.
func skippedObjects(c *cluster) (touched []Touched) {
	const prefix = "kustomize.toolkit.fluxcd.io/"
	for _, b := range c.Tree.Builds() {
		for _, o := range b.Objects {
			marks := labels.Merge(o.GetLabels(), o.GetAnnotations())
			isSkipped := strings.EqualFold(marks[prefix+"ssa"], "IfNotPresent")
			if b.Kustomization.Spec.Prune && isSkipped && !strings.EqualFold(marks[prefix+"prune"], "disabled") {
				touched = append(touched, Touched{Object: o})
			}
		}
	}
	return touched
}

// withUnseenVariables returns the Kustomizations that substitute in files which no build has seen in full.
func withUnseenVariables(c *cluster) (touched []Touched) {
	wasStrict := c.Before(flux.Kustomize).Gate(flux.StrictGate, false)
	if wasStrict || !c.Tree.Flux.Arguments(flux.Kustomize).Gate(flux.StrictGate, true) {
		return nil
	}
	isSeen := map[scan.Ref]bool{}
	for _, b := range c.Tree.AllBuilds() {
		isSeen[b.Ref()] = isSeen[b.Ref()] || !b.SourceUnknown && !b.Partial
	}
	for _, o := range c.of("Kustomization") {
		if has(o, "spec.postBuild") && !isSeen[o.Ref()] {
			touched = append(touched, Touched{Object: o, Cause: "spec.postBuild"})
		}
	}
	return touched
}

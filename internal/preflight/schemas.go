package preflight

import (
	"cmp"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	offline "github.com/fluxstrap/fluxstrap/internal/check"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// definitions returns the CRDs that the root applies, which Flux does before all else.
func (s subject) definitions() map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition {
	crds := s.plan.CRDs()
	for _, o := range s.plan.Tree.Root.Objects {
		if !ssautils.IsCRD(o.Unstructured) || render.Find(s.plan.Wanted(), o.GetKind(), o.GetName()) != nil {
			continue
		}
		if crd, err := kube.As[apiextensionsv1.CustomResourceDefinition](o.Unstructured); err == nil {
			crds = append(crds, crd)
		}
	}
	byKind := map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition{}
	for _, crd := range crds {
		byKind[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = crd
	}
	return byKind
}

// unservedKinds returns the root's objects whose CRD is neither in the cluster nor among them.
func (s subject) unservedKinds() (objects []scan.Object) {
	defined := s.definitions()
	for _, a := range s.plan.Evidence.Root {
		gk := a.GroupVersionKind().GroupKind()
		if _, ours := flux.KindOf(gk); kube.Classify(a.Err) == kube.NoSuchKind && defined[gk] == nil && !ours {
			objects = append(objects, a.Object)
		}
	}
	return objects
}

func kinds(s subject) (findings finding.List) {
	if s.plan.Tree == nil {
		return nil
	}
	defined := s.definitions()
	var early []string
	for _, o := range s.unservedKinds() {
		early = append(early, o.GetAPIVersion()+" "+where(o))
	}
	status := finding.Fail
	if s.plan.Tree.Root.Unknown != "" { // the part that could not be built may hold the CRD
		status = finding.Unknown
	}
	if early != nil {
		findings = append(findings, finding.BuildKinds.Isf(status, "the path contains objects whose CRD is not "+
			"installed yet, which would block the whole sync").
			With(finding.First(5, early)...).Fixf("move them to a Kustomization that has dependsOn on the one that installs their CRD"))
	}
	return append(findings, s.apiVersions(defined)...)
}

// apiVersions finds objects at a version of one of Flux's APIs that this Flux does not serve.
func (s subject) apiVersions(defined map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition) finding.List {
	status := finding.Warn
	var outdated []string
	for i, b := range s.plan.Builds() {
		for _, o := range b.Objects {
			gvk := o.GroupVersionKind()
			kind, ours := flux.KindOf(gvk.GroupKind())
			if crd := defined[gvk.GroupKind()]; !ours || crd == nil || apihelpers.HasServedCRDVersion(crd, gvk.Version) {
				continue
			}
			outdated = append(outdated, o.GetAPIVersion()+" "+where(o))
			if live := s.Cluster.CRD(kind.CRD()); i == 0 || live != nil && apihelpers.HasServedCRDVersion(live, gvk.Version) {
				status = finding.Fail
			}
		}
	}
	if outdated == nil {
		return nil
	}
	return one(finding.BuildAPIVersions.Isf(status, "Flux %s no longer serves the API version of %s", s.plan.Components.Version, finding.Count(len(outdated), "object")).
		With(finding.First(10, outdated)...).Fixf("run `flux migrate -f .` in a clone, and push"))
}

// schemas checks the root's objects: against a CRD that comes with them, or else by the server's dry run.
func schemas(s subject) finding.List {
	if s.plan.Tree == nil {
		return nil
	}
	defined := s.definitions()
	answers := map[*unstructured.Unstructured]error{}
	for _, a := range s.plan.Evidence.Root {
		answers[a.Unstructured] = a.Err
	}
	var rejected []string
	for _, o := range s.plan.Tree.Root.Objects {
		if o.Encrypted {
			continue
		}
		err := offline.Size(o.Unstructured)
		if crd := defined[o.GroupVersionKind().GroupKind()]; crd != nil {
			err = cmp.Or(err, scan.Validate(o.Unstructured, crd))
		} else if answer := answers[o.Unstructured]; kube.Classify(answer) == kube.Malformed {
			err = cmp.Or(err, answer)
		}
		if err != nil {
			rejected = append(rejected, where(o)+": "+err.Error())
		}
	}
	if rejected == nil {
		return nil
	}
	return one(finding.BuildSchema.
		Failf("the path contains %s that the API server rejects, which would block the whole sync",
			finding.Count(len(rejected), "object")).
		With(finding.First(5, rejected)...).Fixf("correct these fields, then push"))
}

// droppedFields warns of fields that have no effect, which is most often a mistake in indentation.
func droppedFields(s subject) finding.List {
	var lines []string
	for _, a := range s.plan.Evidence.Root {
		if len(a.Dropped) > 0 {
			lines = append(lines, where(a.Object)+": "+strings.Join(a.Dropped, ", "))
		}
	}
	if lines == nil {
		return nil
	}
	return one(finding.BuildSchema.Warnf("Flux will ignore unknown fields in %s", finding.Count(len(lines), "object")).
		With(finding.First(5, lines)...).Fixf("check the spelling and indentation of each field, or remove it"))
}

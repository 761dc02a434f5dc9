package preflight

import (
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

func kinds(s subject) (findings finding.List) {
	if s.plan.Tree == nil {
		return nil
	}
	defined := s.definitions()
	var early []string
	for _, a := range s.plan.Evidence.Root {
		gk := a.GroupVersionKind().GroupKind()
		if _, ours := flux.KindOf(gk); kube.Classify(a.Err) == kube.NoSuchKind && defined[gk] == nil && !ours {
			early = append(early, a.GetAPIVersion()+" "+where(a.Object))
		}
	}
	status := finding.Fail
	if s.plan.Tree.Root.Unknown != "" { // the part that could not be built may hold the CRD
		status = finding.Unknown
	}
	if early != nil {
		findings = append(findings, finding.BuildKinds.Isf(status, "the path holds objects of a kind that the cluster does not serve yet, which would stall the whole sync").
			With(first(5, early)...).Fixf("move them to a Kustomization that has dependsOn on the one that installs their CRD"))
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
		With(first(10, outdated)...).Fixf("run `flux migrate -f .` in a clone, and push"))
}

// schemas checks the root's objects: against a CRD that comes with them, or else by the server's dry run.
func schemas(s subject) finding.List {
	if s.plan.Tree == nil {
		return nil
	}
	defined := s.definitions()
	var rejected []string
	for _, o := range s.plan.Tree.Root.Objects {
		if crd := defined[o.GroupVersionKind().GroupKind()]; crd != nil && !o.Encrypted {
			if err := scan.Validate(o.Unstructured, crd); err != nil {
				rejected = append(rejected, where(o)+": "+err.Error())
			}
		}
	}
	for _, a := range s.plan.Evidence.Root {
		if kube.Classify(a.Err) == kube.Malformed && defined[a.GroupVersionKind().GroupKind()] == nil {
			rejected = append(rejected, where(a.Object)+": "+a.Err.Error())
		}
	}
	if rejected == nil {
		return nil
	}
	return one(finding.BuildSchema.Failf("the path holds %s that its schema rejects, which would stall the whole sync", finding.Count(len(rejected), "object")).
		With(first(5, rejected)...).Fixf("mend the field that is named, and push"))
}

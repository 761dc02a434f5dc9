package rules

import (
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/validate"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
)

// This file has the questions that several rules ask about a run.

func proposes(p *Pass) bool { return p.Config.PullRequest && p.Plan.Commits() }

func makesPods(p *Pass) bool {
	return slices.ContainsFunc(p.Plan.Objects, func(o *plan.Object) bool {
		byOperator := p.Plan.Operator != nil && o.Live == nil
		return o.GetKind() == "Deployment" && (o.Action != plan.Keep || byOperator)
	})
}

// newPods returns the workloads for which the run makes pods.
func newPods(p *Pass) []placement.Workload {
	return slices.DeleteFunc(p.Plan.Pods.Workloads(p.Plan.Choice), func(w placement.Workload) bool {
		return w.Unchanged && len(w.Running) >= int(sizing.Replicas(w))
	})
}

// existsInCluster reports whether the cluster has one of Flux's objects already.
func existsInCluster(p *Pass, ref scan.Ref) bool {
	return p.HasCluster() &&
		slices.ContainsFunc(p.Cluster.Objects.Value, func(o *unstructured.Unstructured) bool { return scan.RefOf(o) == ref })
}

// foreignManagers lists the field managers of a field, unless it was applied from Git.
func foreignManagers(o metav1.Object, field string) []string {
	managers := kube.ManagersOf(o, strings.Split(field, ".")...)
	if slices.Contains(managers, flux.Kustomize) || slices.Contains(managers, kube.ApplyManager) {
		return nil
	}
	return managers
}

// seesAllObjects reports whether the cluster's objects of Flux's kinds could all be listed.
func seesAllObjects(p *Pass) bool { return p.Cluster.Err == nil && p.Cluster.Objects.Err == nil }

// unservedKinds returns the root's objects whose CRD is neither in the cluster nor among them.
func unservedKinds(p *Pass) (objects []scan.Object) {
	if !p.HasCluster() {
		return nil
	}
	for _, a := range p.Plan.Evidence.Root {
		defines := func(o scan.Object) bool {
			kind, isCRD := o.DefinedKind()
			return isCRD && kind == a.GroupVersionKind().GroupKind()
		}
		if kube.Classify(a.Err) == kube.NoSuchKind && !a.IsFluxKind() && !slices.ContainsFunc(p.Tree.Root.Objects, defines) {
			objects = append(objects, a.Object)
		}
	}
	return objects
}

// definitionsOf returns the repository's CRDs for a kind, also in a folder of Flux's that is applied beside it.
func definitionsOf(p *Pass, kind schema.GroupKind) []scan.Object {
	definitions := p.Definitions[kind]
	if p.Tree.Flux.Beside {
		definitions = slices.Concat(definitions, kube.Where(p.Tree.Flux.Objects, func(o scan.Object) bool {
			defined, _ := o.DefinedKind()
			return defined == kind
		}))
	}
	return definitions
}

func crdsOf(p *Pass, kind schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition {
	definitions := scan.Plain(definitionsOf(p, kind))
	return kube.AllAs[apiextensionsv1.CustomResourceDefinition](definitions, "CustomResourceDefinition")
}

func newValidator(p *Pass) *validate.Validator {
	crds := func(kind schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition { return crdsOf(p, kind) }
	versions := validate.FluxVersions{Likely: p.Tree.Flux.Version, Newest: p.Tree.Flux.NewestVersion()}
	if instance := p.Tree.Flux.Instance; instance != nil {
		versions.Oldest = instance.OldestVersion()
	}
	return validate.New(crds, p.Definitions, versions)
}

// isJudged leaves out the objects that Flux does not apply, and those that are encrypted as a whole.
func isJudged(o scan.Object) bool {
	return !kube.IsIgnoredByFlux(o.Unstructured) && (o.Ref().IsKnown() || !o.Encrypted || !scan.IsSealed(o.Unstructured))
}

func kustomizationFile(files scan.Files, dir string) string {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if file := strings.TrimPrefix(dir+"/"+name, "./"); slices.Contains(files.Paths(), file) {
			return file
		}
	}
	return ""
}

// Package prereq finds, in a built repository, what must be in a cluster before Flux. It is pure.
package prereq

import (
	"cmp"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Tree is the objects that a cluster gets from its repository.
type Tree []scan.Object

// TreeOf collects the objects of the builds, and those that their ResourceSets list with no template.
// It leaves out what Flux applies to another cluster.
func TreeOf(builds []scan.Build) (tree Tree) {
	for _, b := range builds {
		if b.Kustomization.Spec.KubeConfig != nil {
			continue
		}
		for _, o := range b.Objects {
			tree = append(append(tree, o), resourcesOf(o)...)
		}
	}
	return tree
}

func resourcesOf(set scan.Object) (objects []scan.Object) {
	if set.GetKind() != "ResourceSet" || set.GroupVersionKind().Group != operator.Group {
		return nil
	}
	resources, _, _ := unstructured.NestedSlice(set.Object, "spec", "resources")
	for _, resource := range resources {
		o := set
		fields, _ := resource.(map[string]any)
		o.Unstructured = &unstructured.Unstructured{Object: fields}
		if text, err := o.MarshalJSON(); err == nil && !strings.Contains(string(text), `\u003c\u003c`) { // "<<"
			objects = append(objects, o)
		}
	}
	return objects
}

// Get returns an object, or nil.
func (t Tree) Get(ref scan.Ref) *scan.Object {
	return t.find(func(o scan.Object) bool { return o.Ref() == ref })
}

func (t Tree) find(matches func(scan.Object) bool) *scan.Object {
	if i := slices.IndexFunc(t, matches); i >= 0 {
		return &t[i]
	}
	return nil
}

// Name returns "namespace/name", as a config names a HelmRelease.
func Name(o scan.Object) string { return o.GetNamespace() + "/" + o.GetName() }

// HelmRelease returns the HelmRelease that a config names, or nil.
func (t Tree) HelmRelease(name string) *scan.Object {
	return t.find(func(o scan.Object) bool { return isHelmRelease(o) && Name(o) == name })
}

// MissingFix says what to do about a prerequisite whose HelmRelease is not in the tree.
func (t Tree) MissingFix(wanted config.Prerequisite) string {
	var names []string
	for _, o := range t {
		if isHelmRelease(o) {
			names = append(names, Name(o))
		}
	}
	if names == nil {
		return "add the HelmRelease to the cluster's path, or remove the prerequisite"
	}
	const fix = "give the namespace/name of the HelmRelease object itself"
	_, name, _ := strings.Cut(wanted.Release(), "/")
	if i := slices.IndexFunc(names, func(other string) bool { return strings.HasSuffix(other, "/"+name) }); i >= 0 {
		return fix + ", which is " + names[i]
	}
	return fix + config.DidYouMean(wanted.Release(), names)
}

func isHelmRelease(o scan.Object) bool {
	return o.GetKind() == helmv2.HelmReleaseKind && o.GroupVersionKind().Group == helmv2.GroupVersion.Group
}

// OfChart returns the first HelmRelease that installs one of the charts in this cluster, or nil.
func (t Tree) OfChart(charts ...string) *scan.Object {
	return t.find(func(o scan.Object) bool {
		_, elsewhere, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "kubeConfig")
		return isHelmRelease(o) && !elsewhere && slices.Contains(charts, t.chartName(o))
	})
}

// chartName goes by the chart's address, so it needs no download.
func (t Tree) chartName(o scan.Object) string {
	address := cmp.Or(text(o, "spec", "chart", "spec", "chart"), text(o, "spec", "chart", "spec", "url"))
	kind := text(o, "spec", "chartRef", "kind")
	namespace := cmp.Or(text(o, "spec", "chartRef", "namespace"), o.GetNamespace())
	switch source := t.Get(scan.RefTo(kind, namespace, text(o, "spec", "chartRef", "name"))); {
	case source != nil && kind == sourcev1.HelmChartKind:
		address = text(*source, "spec", "chart")
	case source != nil:
		address = text(*source, "spec", "url")
	}
	return path.Base(cmp.Or(address, o.GetName()))
}

func text(o scan.Object, fields ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, fields...)
	return value
}

// Instance returns the object that describes Flux for the operator: a FluxInstance, or a HelmRelease of its chart.
func (t Tree) Instance() *scan.Object {
	plain := t.find(func(o scan.Object) bool { return operator.IsInstance(o.Unstructured) })
	return cmp.Or(plain, t.OfChart(operator.InstanceChart))
}

// Suggest returns the likely prerequisites of a cluster with no network: its network plugin, and then its DNS server.
func (t Tree) Suggest() (likely []config.Prerequisite) {
	network := t.OfChart("cilium", "tigera-operator", "calico", "flannel", "antrea", "kube-ovn", "kube-router",
		"rke2-canal", "aws-vpc-cni")
	if network == nil {
		return nil
	}
	for _, o := range []*scan.Object{network, t.OfChart("coredns")} {
		if o != nil {
			likely = append(likely, config.Prerequisite{HelmRelease: Name(*o)})
		}
	}
	return likely
}

// Lines writes prerequisites as a config file has them.
func Lines(prerequisites []config.Prerequisite) []string {
	if prerequisites == nil {
		return nil
	}
	lines := []string{"prerequisites:"}
	for _, p := range prerequisites {
		lines = append(lines, "  - "+p.String())
	}
	return lines
}

// Workloads returns the Deployments, StatefulSets and DaemonSets among the objects.
func Workloads(objects []*unstructured.Unstructured) (workloads []*unstructured.Unstructured) {
	for _, kind := range []string{"DaemonSet", "Deployment", "StatefulSet"} {
		matching, _ := kube.OfKind(objects, kind)
		workloads = append(workloads, matching...)
	}
	return workloads
}

// Images returns the images of the objects' pods.
func Images(objects []*unstructured.Unstructured) (images []string) {
	places := []string{"spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"}
	for _, o := range objects {
		for _, place := range places {
			for _, list := range []string{"initContainers", "containers"} {
				containers, _, _ := unstructured.NestedSlice(o.Object, strings.Split(place+"."+list, ".")...)
				for _, container := range containers {
					fields, _ := container.(map[string]any)
					if image, _ := fields["image"].(string); image != "" {
						images = append(images, image)
					}
				}
			}
		}
	}
	return images
}

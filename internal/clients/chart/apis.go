package chart

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// Cluster is what a chart can learn from .Capabilities.
type Cluster struct {
	// Kubernetes is a minor version of Kubernetes 1.
	Kubernetes uint
	// APIs are those that CRDs add, as APIsOf lists them.
	APIs []string
}

// capabilities has the APIs that Kubernetes serves by default. Helm's own list has no kinds, and has removed versions.
func (c Cluster) capabilities() *common.Capabilities {
	caps := common.DefaultCapabilities.Copy()
	caps.KubeVersion = common.KubeVersion{
		Version: fmt.Sprintf("v1.%d.0", c.Kubernetes), Major: "1", Minor: fmt.Sprint(c.Kubernetes),
	}
	caps.APIVersions = slices.Concat(c.APIs, []string{
		"apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1/CustomResourceDefinition",
		"apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService",
	})
	for kind := range scheme.Scheme.AllKnownTypes() {
		if version := kind.GroupVersion().String(); kind.Version == "v1" || version == "autoscaling/v2" {
			caps.APIVersions = append(caps.APIVersions, version, version+"/"+kind.Kind)
		}
	}
	return caps
}

// APIsOf lists what CRDs serve, in the two forms that a chart can ask for.
func APIsOf(crds []*unstructured.Unstructured) (apis []string) {
	for _, crd := range crds {
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions") // a copy would include the schemas
		versions, _ := field.([]any)
		for _, version := range versions {
			if fields, _ := version.(map[string]any); fields["served"] == true {
				groupVersion := fmt.Sprint(group, "/", fields["name"])
				apis = append(apis, groupVersion, groupVersion+"/"+kind)
			}
		}
	}
	return apis
}

var customAPI = regexp.MustCompile(`[a-z0-9-]+(\.[a-z0-9-]+)+/v\d\w*(/\w+)?`)

// apisMentionedIn returns the APIs that a chart may ask for: those in the templates that ask, and in the values.
func apisMentionedIn(chart *helmchart.Chart, values map[string]any) (apis []string) {
	for _, file := range chart.Templates {
		if bytes.Contains(file.Data, []byte("APIVersions")) || bytes.Contains(file.Data, []byte("apiVersions.has")) {
			apis = append(apis, customAPI.FindAllString(string(file.Data), -1)...)
		}
	}
	apis = append(apis, customAPI.FindAllString(fmt.Sprint(chart.Values, values), -1)...)
	for _, dependency := range chart.Dependencies() {
		apis = append(apis, apisMentionedIn(dependency, nil)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(apis)))
}

// inGroupsOf returns the APIs whose group is that of a wanted one.
func inGroupsOf(wanted, apis []string) []string {
	apis = slices.DeleteFunc(slices.Clone(apis), func(api string) bool {
		group, _, _ := strings.Cut(api, "/")
		return !slices.ContainsFunc(wanted, func(w string) bool { return strings.HasPrefix(w, group+"/") })
	})
	return slices.Compact(slices.Sorted(slices.Values(apis)))
}

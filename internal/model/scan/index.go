package scan

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Field returns the string at a path such as "spec.url"; empty if there is none.
func (o Object) Field(path string) string {
	value, _, _ := unstructured.NestedString(o.Object, strings.Split(path, ".")...)
	return value
}

// DefinedKind returns the kind that a CRD defines. For any other object it returns false.
func (o Object) DefinedKind() (schema.GroupKind, bool) {
	if o.GetKind() != "CustomResourceDefinition" {
		return schema.GroupKind{}, false
	}
	return schema.GroupKind{Group: o.Field("spec.group"), Kind: o.Field("spec.names.kind")}, true
}

// IsBuiltIn reports whether an API group is part of Kubernetes.
func IsBuiltIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// Definitions holds the CRDs of a tree, by the kind that each defines.
type Definitions map[schema.GroupKind][]Object

// Definitions returns the CRDs of all builds, and of the charts that are rendered.
func (r *Result) Definitions() Definitions {
	crds := Definitions{}
	add := func(objects []Object) {
		for _, o := range objects {
			if kind, isCRD := o.DefinedKind(); isCRD {
				crds[kind] = append(crds[kind], o)
			}
		}
	}
	for _, b := range r.Builds() {
		add(b.Objects)
	}
	for _, release := range r.Releases {
		add(release.CRDs)
		add(release.Objects)
	}
	return crds
}

// IsNamespaced reports whether an object's kind is known to be namespaced.
func (d Definitions) IsNamespaced(o Object) bool {
	kind := o.GroupVersionKind().GroupKind()
	if crds := d[kind]; crds != nil {
		return crds[0].Field("spec.scope") == "Namespaced"
	}
	if !IsBuiltIn(kind.Group) {
		_, ofFlux := flux.KindOf(kind)
		return ofFlux
	}
	flux.KustomizeLock.Lock()
	defer flux.KustomizeLock.Unlock()
	// kustomize 5.8 has the kinds of Kubernetes 1.21, which lacks some later versions of them.
	stable := schema.GroupVersion{Group: kind.Group, Version: "v1"}
	namespaced, _ := openapi.IsNamespaceScoped(kyaml.TypeMeta{APIVersion: stable.String(), Kind: kind.Kind})
	return namespaced
}

// MayBeNamespaced is like IsNamespaced, and goes by the name for a kind that is not known.
func (d Definitions) MayBeNamespaced(o Object) bool {
	kind := o.GroupVersionKind().GroupKind()
	if d[kind] == nil && !IsBuiltIn(kind.Group) {
		return !strings.HasPrefix(kind.Kind, "Cluster") || kind.Kind == "Cluster"
	}
	return d.IsNamespaced(o)
}

// Release is what a HelmRelease says about the objects that it needs and brings. All API versions have these fields.
type Release struct {
	Object
	Source    Ref
	DependsOn []Ref
	// Values are the Secrets and ConfigMaps that it cannot do without.
	Values []Ref
	// Chart is a name, or a path in Source; empty if Source is the chart.
	Chart string
	// URL is set if spec.chart describes an OCIRepository. Source then has no name.
	URL string
}

// OwnSource returns the OCIRepository that helm-controller makes of spec.chart, from Flux 2.10. It is nil for none.
func OwnSource(release Object) *unstructured.Unstructured {
	if release.Field("spec.chart.kind") != sourcev1.OCIRepositoryKind {
		return nil
	}
	source := kube.New(sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind), release.GetNamespace(),
		release.GetName())
	source.Object["spec"], _, _ = unstructured.NestedFieldNoCopy(release.Object, "spec", "chart", "spec")
	return source
}

// TargetNamespace returns the namespace that the release is installed in.
func (r Release) TargetNamespace() string {
	return cmp.Or(r.Field("spec.targetNamespace"), r.GetNamespace())
}

// releaseSpec leaves out the other fields, where a variable may stand for a duration or a number.
type releaseSpec struct {
	Chart struct {
		Spec struct {
			Chart     string    `json:"chart"`
			URL       string    `json:"url"`
			SourceRef reference `json:"sourceRef"`
		} `json:"spec"`
	} `json:"chart"`
	ChartRef   reference   `json:"chartRef"`
	DependsOn  []reference `json:"dependsOn"`
	ValuesFrom []reference `json:"valuesFrom"`
}

type reference struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Optional  bool   `json:"optional"`
}

// AsRelease returns false for an object that is no HelmRelease, or cannot be read as one.
func AsRelease(o Object) (Release, bool) {
	if o.GetKind() != helmv2.HelmReleaseKind || o.GroupVersionKind().Group != helmv2.GroupVersion.Group {
		return Release{}, false
	}
	release, err := decode[struct {
		Spec releaseSpec `json:"spec"`
	}](o.Unstructured)
	if err != nil {
		return Release{}, false
	}
	spec := release.Spec
	from := cmp.Or(spec.ChartRef, spec.Chart.Spec.SourceRef)
	r := Release{Object: o, Chart: spec.Chart.Spec.Chart, URL: spec.Chart.Spec.URL}
	r.Source = RefTo(from.Kind, cmp.Or(from.Namespace, o.GetNamespace()), from.Name)
	for _, d := range spec.DependsOn {
		r.DependsOn = append(r.DependsOn, RefTo(helmv2.HelmReleaseKind, cmp.Or(d.Namespace, o.GetNamespace()), d.Name))
	}
	for _, v := range spec.ValuesFrom {
		if !v.Optional {
			r.Values = append(r.Values, RefTo(v.Kind, o.GetNamespace(), v.Name))
		}
	}
	return r, true
}

// SourceRef returns the name of the root's source.
func (r *Result) SourceRef() Ref { return refOf(r.Source) }

func refOf(source *sourcev1.GitRepository) Ref {
	return RefTo(cmp.Or(source.Kind, sourcev1.GitRepositoryKind), source.Namespace, source.Name)
}

// IsKnown is false for a name that contains a variable or an encrypted value.
func (r Ref) IsKnown() bool { return !IsPlaceholder(r.Kind + r.Namespace + r.Name) }

// hashSuffix matches what kustomize appends to the name of a ConfigMap or Secret that it generates.
var hashSuffix = regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`)

var hashInName = regexp.MustCompile(`("name":"[^"]*-)[245-9bcdfghkmt]{10}"`)

// WithoutHashes returns a copy that is the same whatever the generated objects contain that it refers to.
func (o Object) WithoutHashes() *unstructured.Unstructured {
	content, _ := o.MarshalJSON() // it was read from YAML
	plain := &unstructured.Unstructured{}
	_ = plain.UnmarshalJSON(hashInName.ReplaceAll(content, []byte(`$1"`)))
	return plain
}

// WithoutHash is the same for all versions of an object, also for a generated one whose name follows its content.
func WithoutHash(id object.ObjMetadata) object.ObjMetadata {
	if id.GroupKind.Group == "" && (id.GroupKind.Kind == "ConfigMap" || id.GroupKind.Kind == kindSecret) {
		id.Name = hashSuffix.ReplaceAllString(id.Name, "-")
	}
	return id
}

// ControllerIn returns the Deployment of one of Flux's controllers, or nil.
func ControllerIn(objects []Object, name string) *appsv1.Deployment {
	for _, o := range objects {
		if o.GetKind() == "Deployment" && o.GetName() == name {
			d, _ := decode[appsv1.Deployment](o.Unstructured) // the check of its schema reports an error
			return d
		}
	}
	return nil
}

// Plain returns the objects without what the scan knows about them.
func Plain(objects []Object) []*unstructured.Unstructured {
	plain := make([]*unstructured.Unstructured, len(objects))
	for i, o := range objects {
		plain[i] = o.Unstructured
	}
	return plain
}

// IsFluxKind reports whether one of Flux's controllers serves an object's kind.
func (o Object) IsFluxKind() bool {
	_, found := flux.KindOf(o.GroupVersionKind().GroupKind())
	return found
}

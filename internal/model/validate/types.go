package validate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// builtIns judges the kinds of Kubernetes by client-go's types, which Flux uses too, and by the schema that
// server-side apply uses.
type builtIns struct {
	converter func() managedfields.TypeConverter
}

func newBuiltIns() builtIns {
	return builtIns{sync.OnceValue(func() managedfields.TypeConverter {
		return applyconfigurations.NewTypeConverter(scheme.Scheme)
	})}
}

func (b builtIns) judge(o scan.Object, gaps scan.Gaps) (v Verdict) {
	gvk := o.GroupVersionKind()
	object, err := scheme.Scheme.New(gvk)
	if err != nil {
		return unknownBuiltIn(o)
	}
	if removed, ok := object.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		major, minor := removed.APILifecycleRemoved()
		if minor <= int(flux.ReleaseOf(flux.DefaultVersion).Kubernetes.Oldest) {
			v.Version = fmt.Sprintf("Kubernetes %d.%d and later do not serve it", major, minor)
		}
	}
	unknown, invalid := decodeStrictly(o.Unstructured, object)
	v.Rejected, v.Dropped = b.schemaProblems(o, unknown, invalid)
	v.Rejected = slices.DeleteFunc(v.Rejected, gaps.Explain)
	if invalid == nil && len(v.Rejected) == 0 { // the API server too validates only what it can decode
		v.Rejected, v.Doubtful = applyRules(o, object, gaps)
	}
	return v
}

// schemaProblems takes the results of decodeStrictly. It returns what server-side apply rejects, and what Flux drops.
func (b builtIns) schemaProblems(o scan.Object, unknown, invalid []scan.Problem) (rejected, dropped []scan.Problem) {
	var applied *unstructured.Unstructured
	switch {
	case invalid != nil:
		applied = withoutServerFields(o.Unstructured)
	case o.GetKind() == "Role" || o.GetKind() == "ClusterRole": // Flux sends these as they are
		return unknown, nil
	case unknown == nil && !hasKeyedLists(o):
		return nil, nil
	default:
		applied = kube.AsFluxApplies(o.Unstructured)
		for _, field := range kube.DroppedFields(o.Unstructured, applied) {
			if slices.ContainsFunc(unknown, func(p scan.Problem) bool { return p.Field == field }) {
				dropped = append(dropped, scan.Problem{Field: field, Text: field})
			}
		}
	}
	// This schema finds duplicates in lists, and has better words for a wrong type.
	_, err := b.converter().ObjectToTyped(applied)
	problems, ok := errors.AsType[typed.ValidationErrors](err)
	if !ok {
		return invalid, dropped
	}
	for _, p := range problems {
		field := strings.TrimPrefix(p.Path, ".")
		text, _, _ := strings.Cut(p.ErrorMessage, ", got ") // the rest quotes the value
		rejected = append(rejected, scan.Problem{Field: field, Text: field + ": " + text})
	}
	return sorted(rejected), dropped
}

func sorted(problems []scan.Problem) []scan.Problem {
	slices.SortFunc(problems, func(a, b scan.Problem) int { return strings.Compare(a.Text, b.Text) })
	return slices.Compact(problems)
}

// hasKeyedLists is true for the kinds in whose lists people repeat a key: those with pods or ports.
func hasKeyedLists(o scan.Object) bool {
	group := o.GroupVersionKind().Group
	return group == "apps" || group == "batch" || o.GetKind() == "Pod" || o.GetKind() == "Service"
}

// unknownBuiltIn judges a kind or version that client-go lacks. It may be older or newer than client-go.
func unknownBuiltIn(o scan.Object) Verdict {
	gvk := o.GroupVersionKind()
	switch {
	case !scheme.Scheme.IsGroupRegistered(gvk.Group):
		return Verdict{} // the API server's own extensions
	case len(scheme.Scheme.VersionsForGroupKind(gvk.GroupKind())) > 0,
		!scheme.Scheme.IsVersionRegistered(gvk.GroupVersion()),
		strings.Contains(gvk.Version, "alpha"), strings.Contains(gvk.Version, "beta"):
		return Verdict{Version: "current versions of Kubernetes do not serve " + gvk.Kind + " at that version"}
	}
	return Verdict{Rejected: []scan.Problem{{Field: "kind", Text: o.GetAPIVersion() + " has no kind " + gvk.Kind}}}
}

// judgeByFluxType stands in for Flux's CRDs where the repository does not contain them, as under the Flux Operator.
// The Go types are those of flux.DefaultVersion. They have the fields and their types, but no enums or patterns.
func judgeByFluxType(o scan.Object, versions FluxVersions) (v Verdict) {
	kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
	last, isRemoved := flux.LastServedBy(o.GetAPIVersion())
	switch gone, version := (flux.Release{Minor: last + 1}).Version(), o.GroupVersionKind().Version; {
	case version == kind.Version():
	case isRemoved && !flux.Older(versions.Likely, gone):
		v.Version = fmt.Sprintf("Flux 2.%d and later do not serve it; use %s", last+1, kind.Version())
		v.VersionCertain = versions.Oldest != "" && !flux.Older(versions.Oldest, gone)
		return v
	case !isRemoved && strings.Contains(version, "beta"):
		return Verdict{Version: "no known Flux serves " + kind.Kind + " at that version; use " + kind.Version()}
	default:
		return Verdict{NoSchema: true}
	}
	object := newFluxObject(kind.Kind)
	isNewerForm := o.Field("spec.chart.kind") != "" && flux.Has(versions.Newest, flux.InlineChartSources)
	if object == nil || isNewerForm || flux.NewerThanKnown(versions.Likely) {
		return Verdict{NoSchema: true}
	}
	v.Rejected = slices.Concat(decodeStrictly(o.Unstructured, object))
	for field := range reflect.ValueOf(object).Elem().FieldByName("Spec").Type().Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", name); value == nil && options == "" {
			v.Rejected = append(v.Rejected, scan.Problem{Field: "spec", Text: "spec." + name + " is required"})
		}
	}
	return v
}

func newFluxObject(kind string) runtime.Object {
	return map[string]runtime.Object{
		kustomizev1.KustomizationKind: &kustomizev1.Kustomization{},
		helmv2.HelmReleaseKind:        &helmv2.HelmRelease{},
		sourcev1.GitRepositoryKind:    &sourcev1.GitRepository{},
		sourcev1.OCIRepositoryKind:    &sourcev1.OCIRepository{},
		sourcev1.HelmRepositoryKind:   &sourcev1.HelmRepository{},
		sourcev1.HelmChartKind:        &sourcev1.HelmChart{},
		sourcev1.BucketKind:           &sourcev1.Bucket{},
	}[kind]
}

var quotedField = regexp.MustCompile(`^unknown field "(.*)"$`)

// decodeStrictly reads an object into its Go type. It returns the fields that the type lacks, or else one that
// the type cannot hold.
func decodeStrictly(o *unstructured.Unstructured, into runtime.Object) (unknown, invalid []scan.Problem) {
	content := withoutServerFields(o).Object
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, into, true)
	if strict, ok := runtime.AsStrictDecodingError(err); ok {
		for _, err := range strict.Errors() {
			field := quotedField.ReplaceAllString(err.Error(), "$1")
			unknown = append(unknown, scan.Problem{Field: field, Text: "unknown field " + field})
		}
		return unknown, nil
	}
	if err == nil {
		return nil, nil
	}
	// The converter does not say where, and the JSON decoder does.
	text, _ := json.Marshal(content) // it was decoded from JSON
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(text, into)); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ") // the rest is the value
		return nil, []scan.Problem{{Field: mismatch.Field, Text: mismatch.Field + " cannot be of type " + kind}}
	}
	return nil, []scan.Problem{{Text: err.Error()}}
}

// withoutServerFields returns a shallow copy without what Flux removes or overwrites before it applies an object.
func withoutServerFields(o *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(o.Object)
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "creationTimestamp")
		delete(metadata, "labels")
		content["metadata"] = metadata
	}
	return &unstructured.Unstructured{Object: content}
}

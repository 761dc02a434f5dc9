package check

import (
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// A verdict is what the API server would make of one object.
type verdict struct {
	// unknown are fields that it rejects, whatever their values; invalid are all other reasons.
	unknown, invalid []scan.Problem
	// dropped are unknown fields that Flux leaves out.
	dropped []scan.Problem
	// version says why the object's API version is not served, and certain that there is no doubt about it.
	version string
	certain bool
	// noSchema is true if only the metadata could be judged.
	noSchema bool
}

// A customKind is one version of a kind that a CRD in the repository defines.
type customKind struct {
	served  bool
	schemas []*scan.Schema
}

func (j *judge) schemas() (findings finding.List) {
	kinds := map[schema.GroupVersionKind]*customKind{}
	builtIn := newBuiltIns()
	for _, b := range j.builds {
		if j.Cluster != nil && j.isRoot(b) {
			continue // the API server has judged these itself
		}
		for _, o := range b.Objects {
			gvk := o.GroupVersionKind()
			if kube.IsIgnoredByFlux(o.Unstructured) || !o.Ref().IsKnown() && o.Encrypted && scan.IsSealed(o.Unstructured) {
				continue
			}
			if _, seen := kinds[gvk]; !seen {
				kinds[gvk] = j.customKind(gvk)
			}
			var v verdict
			switch {
			case kinds[gvk] != nil:
				v = kinds[gvk].judge(o)
			case isFluxKind(o):
				v = judgeByFluxType(o, j.Flux)
			case scan.IsBuiltIn(gvk.Group):
				v = builtIn.judge(o)
			default:
				v.noSchema = true
			}
			v.invalid = append(v.invalid, j.commonProblems(o)...)
			findings = append(findings, j.report(b, o, v)...)
		}
	}
	return findings
}

// customKind returns nil if the repository has no CRD for a kind that can be read.
func (j *judge) customKind(gvk schema.GroupVersionKind) *customKind {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, o := range j.definitions[gvk.GroupKind()] {
		if crd, err := kube.As[apiextensionsv1.CustomResourceDefinition](o.Unstructured); err == nil {
			crds = append(crds, crd)
		}
	}
	for _, crd := range j.CRDs {
		if crd.Spec.Group == gvk.Group && crd.Spec.Names.Kind == gvk.Kind {
			crds = append(crds, crd)
		}
	}
	if crds == nil {
		return nil
	}
	kind := &customKind{}
	for _, crd := range crds {
		if apihelpers.HasServedCRDVersion(crd, gvk.Version) {
			s, _ := scan.NewSchema(crd, gvk.Version) // without a schema, nothing is certain
			kind.served, kind.schemas = true, append(kind.schemas, s)
		}
	}
	return kind
}

// judge accepts what any CRD of the kind accepts, since either of two may be applied last.
func (k *customKind) judge(o scan.Object) (v verdict) {
	if !k.served {
		return verdict{version: "its CRD in the repository does not serve that version", certain: true}
	}
	for _, s := range k.schemas {
		v.unknown, v.invalid = s.Problems(o.Unstructured)
		if v.unknown == nil && v.invalid == nil {
			break
		}
	}
	return v
}

func (j *judge) report(b scan.Build, o scan.Object, v verdict) (findings finding.List) {
	if o.Encrypted {
		// The names of its fields are known, but not their values.
		unsure := func(p scan.Problem) bool { return p.Field == "sops" || strings.Contains(p.Field, "${") }
		v.unknown, v.dropped = slices.DeleteFunc(v.unknown, unsure), slices.DeleteFunc(v.dropped, unsure)
		v.invalid = nil
		j.cannotKnow(hiddenValues, nameOf(o)+" in "+o.File+" has encrypted or outside values")
	} else if v.noSchema {
		j.cannotKnow(noSchema, "no CRD for "+o.GetKind()+" "+o.GetAPIVersion())
	}
	about := func(f finding.Finding, problems []scan.Problem) finding.Finding {
		var lines []string
		for _, p := range problems {
			lines = append(lines, p.Text)
		}
		line := j.places.ofField(o.File, o.Ref(), problems[0].Field)
		f.Summary += " in " + at(o.File, line)
		return f.With(j.first(5, lines)...).At(o.File, line)
	}
	// A command with a cluster compares the versions of Flux's kinds with that cluster.
	if v.version != "" && (j.Cluster == nil || !isFluxKind(o)) {
		status, fix := finding.Warn, "change its apiVersion, and any fields that differ in the new version"
		if v.certain {
			status = j.status(b)
		}
		if isFluxKind(o) {
			fix = "use a version that this Flux serves; `flux migrate -f .` updates old ones"
		}
		f := finding.BuildAPIVersions.Isf(status, "%s has the API version %s", nameOf(o), o.GetAPIVersion())
		findings = append(findings, about(f, []scan.Problem{{Field: "apiVersion", Text: v.version}}).Fixf("%s", fix))
	}
	if rejected := slices.Concat(v.unknown, v.invalid); len(rejected) > 0 {
		f := finding.BuildSchema.Isf(j.status(b), "the API server rejects %s", nameOf(o))
		findings = append(findings, about(f, rejected).Fixf("correct %s", fieldsOf(rejected)))
	}
	if len(v.dropped) > 0 {
		f := finding.BuildSchema.Warnf("Flux will ignore unknown fields of %s", nameOf(o))
		findings = append(findings, about(f, v.dropped).
			Fixf("check the spelling and indentation of each field, or remove it"))
	}
	return findings
}

func fieldsOf(problems []scan.Problem) string {
	if len(problems) > 1 || problems[0].Field == "" {
		return "the fields that are listed"
	}
	return problems[0].Field
}

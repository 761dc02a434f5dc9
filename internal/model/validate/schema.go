package validate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A customSchema is one version of a CRD, ready to judge many objects with the API server's own code.
type customSchema struct {
	structural   *schema.Structural
	keepsUnknown bool
	// ownsStatus says that there is a status subresource, so that a new object has no status, not even a default.
	ownsStatus bool
	// withoutChoices lacks oneOf, anyOf and not. These blame one field for what is hidden in another.
	openAPI, withoutChoices func() validation.SchemaValidator
	rules                   func() *cel.Validator
}

// compile returns nil if the version has no schema that the API server would accept.
func compile(crd *apiextensionsv1.CustomResourceDefinition, apiVersion string) *customSchema {
	written, err := apihelpers.GetSchemaForVersion(crd, apiVersion)
	if err != nil || written == nil || written.OpenAPIV3Schema == nil {
		return nil
	}
	props := &apiextensions.JSONSchemaProps{}
	err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(written.OpenAPIV3Schema, props, nil)
	if err != nil {
		return nil
	}
	structural, err := schema.NewStructural(props)
	if err != nil || len(schema.ValidateStructural(nil, structural)) > 0 || defaulting.PruneDefaults(structural) != nil {
		return nil
	}
	return &customSchema{
		structural:   structural,
		keepsUnknown: crd.Spec.PreserveUnknownFields,
		ownsStatus: slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return v.Name == apiVersion && v.Subresources != nil && v.Subresources.Status != nil
		}),
		openAPI:        openAPIValidator(props, func(*spec.Schema) {}),
		withoutChoices: openAPIValidator(props, func(s *spec.Schema) { s.OneOf, s.AnyOf, s.Not = nil, nil, nil }),
		rules: sync.OnceValue(func() *cel.Validator {
			return cel.NewValidator(structural, true, celconfig.PerCallLimit)
		}),
	}
}

// openAPIValidator builds a validator on first use, after edit has seen each node of the schema.
func openAPIValidator(props *apiextensions.JSONSchemaProps, edit func(*spec.Schema)) func() validation.SchemaValidator {
	return sync.OnceValue(func() validation.SchemaValidator {
		// Kubernetes 1.34 added formats, which an older server ignores.
		dropNewFormats := validation.StripUnsupportedFormatsPostProcessorForVersion(version.MajorMinor(1, 33))
		openAPI := &spec.Schema{}
		err := validation.ConvertJSONSchemaPropsWithPostProcess(props, openAPI, func(s *spec.Schema) error {
			edit(s)
			// Only newer servers know int32 and the like. Some CRDs have a maximum that does not fit their format.
			if !s.Type.Contains("string") {
				s.Format = ""
			}
			return dropNewFormats(s)
		})
		if err != nil {
			return nil // it accepts everything
		}
		return validation.NewSchemaValidatorFromOpenAPI(openAPI)
	})
}

// problems takes the steps by which the API server creates a custom resource, in the same order.
func (s *customSchema) problems(o scan.Object, gaps scan.Gaps) (problems []scan.Problem) {
	content := withoutServerFields(o.Unstructured).DeepCopy().Object
	unknown, errs := s.decode(content)
	for _, path := range unknown {
		problems = append(problems, scan.Problem{Field: path, Text: "unknown field " + path})
	}

	isPart := isMerged(o)
	openAPI := s.openAPI
	if isPart || len(gaps) > 0 {
		openAPI = s.withoutChoices
	}
	errs = slices.Concat(errs,
		validation.ValidateCustomResource(nil, content, openAPI()),
		objectmeta.Validate(nil, content, s.structural, false),
		listtype.ValidateListSetsAndMaps(nil, s.structural, content))
	errs = slices.DeleteFunc(errs, func(err *field.Error) bool {
		isHidden := err.Type != field.ErrorTypeTypeInvalid && gaps.Overlap(pathOf(err))
		return isHidden || isPart && err.Type == field.ErrorTypeRequired
	})
	if !isPart && !slices.ContainsFunc(errs, blocksRules) {
		run := ruleRun{gaps: gaps, budget: celconfig.RuntimeCELCostBudget}
		run.visit(s.rules(), nil, content)
		errs = append(errs, run.errs...)
	}

	var invalid []scan.Problem
	for _, err := range errs {
		invalid = append(invalid, describe(err))
	}
	return append(problems, sorted(invalid)...)
}

// decode prunes content, and fills in its defaults. It returns the unknown fields, which server-side apply rejects.
func (s *customSchema) decode(content map[string]any) (unknown []string, errs field.ErrorList) {
	_, _, unknown, err := objectmeta.GetObjectMetaWithOptions(content,
		objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		errs = append(errs, field.TypeInvalid(field.NewPath("metadata"), nil, err.Error()))
	}
	if !s.keepsUnknown {
		options := schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
		unknown = append(unknown, pruning.PruneWithOptions(content, s.structural, true, options)...)
		defaulting.PruneNonNullableNullsWithoutDefaults(content, s.structural)
	}
	if err := objectmeta.Coerce(nil, content, s.structural, false, false); err != nil {
		errs = append(errs, err)
	}
	defaulting.Default(content, s.structural)
	if s.ownsStatus {
		delete(content, "status")
	}
	return unknown, errs
}

// blocksRules is true for the errors after which the API server runs no CEL rule.
func blocksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany,
		field.ErrorTypeTypeInvalid,
	}, err.Type)
}

// A ruleRun runs the CEL rules of one object. There is no old object, so transition rules do not apply.
type ruleRun struct {
	gaps   scan.Gaps
	budget int64
	errs   field.ErrorList
}

// visit runs the rules of each value that is known as a whole. A rule can read nothing outside its value.
func (r *ruleRun) visit(rules *cel.Validator, path *field.Path, value any) {
	if rules == nil || r.budget < 0 {
		return
	}
	if len(r.gaps) == 0 || path != nil && !r.gaps.Overlap(path.String()) {
		var errs field.ErrorList
		errs, r.budget = rules.Validate(context.Background(), path, nil, value, nil, r.budget)
		r.errs = append(r.errs, slices.DeleteFunc(errs, isCompileError)...)
		return
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			r.visit(rules.Items, path.Index(i), item)
		}
	case map[string]any:
		for key, item := range value {
			if property, found := rules.Properties[key]; found {
				r.visit(&property, path.Child(key), item)
			} else {
				r.visit(rules.AdditionalProperties, path.Child(key), item)
			}
		}
	}
}

// isCompileError is true for a rule that may need a newer Kubernetes than the one that fluxstrap is built with.
func isCompileError(err *field.Error) bool { return strings.HasPrefix(err.Detail, "rule compile") }

// pathOf is empty for an error about the whole object.
func pathOf(err *field.Error) string { return strings.TrimPrefix(err.Field, "<nil>") }

// describe leaves out the value that the API server quotes, since it may be a secret.
func describe(err *field.Error) scan.Problem {
	path := pathOf(err)
	text := cmp.Or(err.Detail, strings.ToLower(err.Type.String()))
	if _, predicate, found := strings.Cut(text, " in body "); found {
		if err.Type == field.ErrorTypeTypeInvalid {
			predicate, _, _ = strings.Cut(predicate, `: "`)
		}
		return scan.Problem{Field: path, Text: path + " " + predicate}
	}
	if err.Type == field.ErrorTypeRequired && err.Detail == "" {
		return scan.Problem{Field: path, Text: path + " is required"}
	}
	return scan.Problem{Field: path, Text: strings.TrimPrefix(path+": "+text, ": ")}
}

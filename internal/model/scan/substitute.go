package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/envsubst"
	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/yaml"

	fluxbase "github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

const substituteKey = "kustomize.toolkit.fluxcd.io/substitute"

type variable struct {
	value  string
	secret bool // it must not reach an error's text
	hidden bool // it is set, but to what is not known
}

// A substitution is the postBuild step of one Kustomization.
type substitution struct {
	variables map[string]variable
	open      bool   // there may be more variables than these
	doubt     string // why, if Missing does not say so
	strict    bool
	always    bool
	// secrets has the data of each Secret, both as Git and as the cluster have it.
	secrets []map[string]string
}

// substitution gathers the variables of b's Kustomization. One that is itself
// Encrypted may hold placeholders among its own.
func (s *scanner) substitution(ctx context.Context, b *Build, encrypted bool) substitution {
	ks := b.Kustomization
	sub := substitution{
		variables: map[string]variable{},
		strict:    s.strict,
		always:    ks.GetSubstituteStrategy() == kustomizev1.SubstituteStrategyAlways,
	}
	for _, from := range ks.Spec.PostBuild.SubstituteFrom {
		ref := RefTo(from.Kind, ks.Namespace, from.Name)
		if !from.Optional {
			s.require(ctx, b, ref)
		}
		h := s.holding(ctx, ref)
		if ref.Kind == kindSecret {
			sub.secrets = append(sub.secrets, knownValues(h.data), s.lookup(ctx, ref).data)
		}
		switch {
		case h.doubt != "" || !h.found && (!from.Optional || s.opts.Lookup == nil || IsPlaceholder(ref.Name)):
			sub.open, sub.doubt = true, cmp.Or(h.doubt, sub.doubt)
			for name := range sub.variables { // it may override any of them
				sub.variables[name] = variable{hidden: true}
			}
		case !h.found && s.partial:
			sub.open, sub.doubt = true, ref.String()+" may come from a part of the repository that is not known"
		default:
			maps.Copy(sub.variables, h.data)
		}
	}
	for name, value := range ks.Spec.PostBuild.Substitute {
		sub.variables[name] = variable{value: value, hidden: encrypted && IsPlaceholder(value)}
	}
	return sub
}

// apply substitutes in b's objects. Those that fail stay as they were.
func (sub substitution) apply(ctx context.Context, b *Build) {
	if len(sub.variables) == 0 && !sub.open && !sub.always {
		return // Flux then skips the step, and leaves each ${VAR} as it is
	}
	b.templates.variables = knownValues(sub.variables)
	for i, obj := range b.Objects {
		if obj.GetLabels()[substituteKey] == kustomize.DisabledValue ||
			obj.GetAnnotations()[substituteKey] == kustomize.DisabledValue {
			continue
		}
		// The first goes through in any case, for Flux to check the variables' names.
		if i > 0 && !mentionsVariable(obj.Object) {
			continue
		}
		if err := sub.applyTo(ctx, b, &b.Objects[i], i == 0); err != nil && b.Err == nil {
			err = fmt.Errorf("substitute variables in %s %s: %w", obj.GetKind(), obj.GetName(), err)
			b.Err = &FileError{File: obj.File, Err: err}
		}
	}
}

// applyTo substitutes in one object. Flux's own function has the last word on the first object of a build, and on
// any that fails here. For the others it would only repeat the work.
func (sub substitution) applyTo(ctx context.Context, b *Build, obj *Object, first bool) error {
	text, err := yaml.Marshal(obj.Object)
	if err != nil {
		return err
	}
	u := sub.usesIn(string(text))
	if u.unreadable && sub.doubt != "" {
		b.doubt(sub.doubt)
	}
	sealed := obj.Encrypted
	obj.Encrypted, obj.Secrets = sealed || u.hidden, u.secrets
	own := templates{variables: b.templates.variables, words: wordsWithVariables(string(text))}
	for _, data := range sub.secrets {
		obj.Secrets = append(obj.Secrets, own.derive(data)...)
	}
	b.Secrets = append(b.Secrets, obj.Secrets...)
	b.templates.words = append(b.templates.words, own.words...)
	if !sealed {
		for _, name := range u.unset {
			b.Unset = append(b.Unset, Unset{name, obj.File})
		}
		if sub.strict && len(u.unset) > 0 {
			return fmt.Errorf("%w ${%s}", ErrUnset, strings.Join(u.unset, "}, ${"))
		}
	}
	if _, err := fluxbase.CheckYAML("the result", []byte(u.result)); err != nil {
		return err
	}
	out := &unstructured.Unstructured{}
	data, err := yaml.YAMLToJSON([]byte(u.result))
	if first || err != nil || utiljson.Unmarshal(data, &out.Object) != nil || out.Object == nil {
		out, err = run(ctx, obj.Unstructured, sub.values(u))
	}
	switch {
	case err == nil:
		obj.Unstructured = out
	case obj.Encrypted || len(sub.variables) == 0 && !sub.always:
		obj.Encrypted = true // with the real values it may work, or be skipped
	case u.secrets != nil:
		return errors.New("the result is not a valid object (the parser's words are withheld, as they may quote a Secret)")
	default:
		return err
	}
	return nil
}

// uses is what one object makes of the variables.
type uses struct {
	result             string   // the object's YAML after substitution; empty after an error
	kept               []string // the variables that stay as they are, because their values are not known
	unset              []string
	secrets            []secret.Value
	hidden, unreadable bool
}

func (sub substitution) usesIn(text string) uses {
	var u uses
	var absent []string
	result, err := envsubst.Eval(text, func(name string) (string, bool) {
		v, set := sub.variables[name]
		switch {
		case v.hidden || !set && sub.open:
			u.kept = append(u.kept, name)
			u.hidden, u.unreadable = true, u.unreadable || sub.open
		case !set && !slices.Contains(absent, name):
			absent = append(absent, name)
		}
		if v.secret {
			u.secrets = append(u.secrets, secret.Value(v.value))
		}
		if slices.Contains(u.kept, name) {
			return "${" + name + "}", true
		}
		return strings.ReplaceAll(v.value, "\n", ""), true // Flux removes line breaks from values
	})
	if err == nil { // an error comes again, in Flux's words, from the real substitution
		u.result = result
	}
	for _, name := range absent {
		// Only envsubst knows which of its operators supply a default.
		if _, err := envsubst.Eval(text, func(other string) (string, bool) { return "", other != name }); err != nil {
			u.unset = append(u.unset, name)
		}
	}
	return u
}

func (sub substitution) values(u uses) map[string]string {
	values := map[string]string{}
	for name, v := range sub.variables {
		values[name] = v.value
	}
	for _, name := range u.kept {
		values[name] = "${" + name + "}"
	}
	return values
}

// run hands Flux all variables as inline ones, so that it needs no cluster.
func run(
	ctx context.Context, obj *unstructured.Unstructured, values map[string]string,
) (out *unstructured.Unstructured, err error) {
	fluxbase.KustomizeLock.Lock()
	defer fluxbase.KustomizeLock.Unlock()
	defer recoverTo(&err)
	res, err := provider.NewDefaultDepProvider().GetResourceFactory().FromMap(obj.Object)
	if err != nil {
		return nil, err
	}
	ks, err := asUnstructured(&kustomizev1.Kustomization{
		Spec: kustomizev1.KustomizationSpec{PostBuild: &kustomizev1.PostBuild{Substitute: values}},
	})
	if err != nil {
		return nil, err
	}
	_, err = kustomize.SubstituteVariables(ctx, nil, ks, res,
		kustomize.SubstituteWithDryRun(true), kustomize.SubstituteWithAlways(true))
	if err != nil {
		return nil, err
	}
	return fromResource(res)
}

// mentionsVariable spares most objects two trips through YAML.
func mentionsVariable(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, "$")
	case []any:
		return slices.ContainsFunc(value, mentionsVariable)
	case map[string]any:
		for key, item := range value {
			if mentionsVariable(key) || mentionsVariable(item) {
				return true
			}
		}
	}
	return false
}

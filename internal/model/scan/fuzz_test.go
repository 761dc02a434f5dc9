package scan

import (
	"encoding/base64"
	"reflect"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/yaml"
)

// FuzzSubstitution holds that an object comes out, or fails, as under Flux's own function, and that no error quotes a Secret.
func FuzzSubstitution(f *testing.F) {
	const planted = "hunter2"
	for _, text := range []string{"plain", "${set}-${secret}", "${unset}", "${unset:=x} $${escaped} $set", "${set:0:1}${set/a/b}${#set}", "${unset:=${other}}", "${set"} {
		f.Add(text, "a", true)
		f.Add(text, ": [\n", false)
	}
	f.Fuzz(func(t *testing.T, text, value string, strict bool) {
		fields := func() map[string]any {
			return map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": map[string]any{"k": text}}
		}
		b := &Build{Objects: []Object{{Unstructured: &unstructured.Unstructured{Object: fields()}}}}
		substitution{strict: strict, variables: map[string]variable{"set": {value: value}, "secret": {value: planted + value, secret: true}}}.apply(t.Context(), b)
		if b.Err != nil && !strings.Contains(text+value, planted) && strings.Contains(b.Err.Error(), planted) {
			t.Errorf("the error quotes the Secret: %v", b.Err)
		}

		want, err := byFlux(t, fields(), map[string]string{"set": value, "secret": planted + value}, strict)
		if (err == nil) != (b.Err == nil) || err == nil && !reflect.DeepEqual(b.Objects[0].Object, want.Object) {
			t.Errorf("got %v, %v; Flux gives %v, %v", b.Objects[0].Object, b.Err, want, err)
		}
	})
}

func byFlux(t *testing.T, fields map[string]any, values map[string]string, strict bool) (out *unstructured.Unstructured, err error) {
	defer recoverTo(&err)
	res, err := provider.NewDefaultDepProvider().GetResourceFactory().FromMap(fields)
	if err != nil {
		return nil, err
	}
	ks, err := asUnstructured(&kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{PostBuild: &kustomizev1.PostBuild{Substitute: values}}})
	if err != nil {
		return nil, err
	}
	if _, err := kustomize.SubstituteVariables(t.Context(), nil, ks, res, kustomize.SubstituteWithDryRun(true), kustomize.SubstituteWithStrict(strict)); err != nil {
		return nil, err
	}
	return fromResource(res)
}

// FuzzSOPS holds that a Secret counts as encrypted if its value is, in either field, whatever stands under `sops`.
func FuzzSOPS(f *testing.F) {
	for _, metadata := range []string{"null", "text", "[]", "{age: {}}", "{" + ageKey + "}", "{kms: [{arn: a}], key_groups: null}"} {
		f.Add(metadata, "KEY=")
	}
	f.Fuzz(func(t *testing.T, metadata, prefix string) {
		var sops any
		if yaml.Unmarshal([]byte(metadata), &sops) != nil || strings.Contains(prefix, sopsMarker) {
			return
		}
		fields, _ := sops.(map[string]any)
		_, signed := fields["mac"]
		for value, want := range map[string]bool{prefix: signed, prefix + sealed: true} {
			for field, stored := range map[string]string{"stringData": value, "data": base64.StdEncoding.EncodeToString([]byte(value))} {
				secret := &unstructured.Unstructured{Object: map[string]any{"kind": kindSecret, "sops": sops, field: map[string]any{"k": stored}}}
				if IsSealed(secret) != want || Data(secret)["k"] != value || needsOutsideKey(secret) && fields == nil {
					t.Errorf("%v: want encrypted to be %t", secret.Object, want)
				}
			}
		}
	})
}

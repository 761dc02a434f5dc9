package secret

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// FuzzRedact holds that each kind of credential is masked, whatever stands before and after it.
func FuzzRedact(f *testing.F) {
	const planted = "HUNTER2HUNTER2HUNTER2"
	shapes := []string{
		"ghp_" + planted, "ghs_1_a.b-" + planted, "github_pat_" + planted, "AGE-SECRET-KEY-1" + planted,
		"https://me:" + planted + "@git.example", "https://:" + planted + "@git.example", "https://me@corp.example:" + planted + "@git.example",
		"https://" + planted + planted + "@git.example", "eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiIxIn0." + planted, "https://hooks.slack.com/services/T/B/" + planted,
		"-----BEGIN RSA\n  PRIVATE KEY-----" + planted, "-----BEGIN OPENSSH PRIVATE KEY-----\n" + planted, "-----BEGIN PGP PRIVATE KEY BLOCK-----\n" + planted,
	}
	for shape := range shapes {
		f.Add(uint8(shape), "", "")
		f.Add(uint8(shape), `{"msg":"bad\n`, `"}`)
		f.Add(uint8(shape), "token%3D", "&a=b")
	}
	f.Fuzz(func(t *testing.T, shape uint8, before, after string) {
		if strings.Contains(before+after, planted) {
			return
		}
		if got := Redact(before + shapes[int(shape)%len(shapes)] + after); strings.Contains(got, planted) || !strings.Contains(got, Mask) {
			t.Errorf("got %q", got)
		}
		// With none of the marks of a credential, text stays as it is.
		if !strings.ContainsAny(before, "_-/.") && Redact(before) != before {
			t.Errorf("%q became %q", before, Redact(before))
		}
	})
}

// FuzzRedactManifests holds that no value of a Secret shows, however YAML or JSON spells it.
func FuzzRedactManifests(f *testing.F) {
	const planted = "hunter2"
	f.Add("", "", "name")
	f.Add("a\n\n---\nb: ", "\n", "data")
	f.Add("long "+strings.Repeat("word ", 30), " # c", "- a")
	f.Fuzz(func(t *testing.T, before, after, key string) {
		if strings.Contains(key, planted) {
			return
		}
		value := before + planted + after
		object := map[string]any{"kind": "Secret", "metadata": map[string]string{"name": "shown"}, "stringData": map[string]string{key: value}}
		generator := map[string]any{"resources": []string{"shown"}, "secretGenerator": []any{map[string]any{"literals": []string{key + "=" + value}}}}
		indented := func(v any) ([]byte, error) { return json.MarshalIndent(v, "", "  ") }
		for _, document := range []any{object, generator, map[string]any{"kind": "List", "items": []any{object}}} {
			for _, marshal := range []func(any) ([]byte, error){yaml.Marshal, json.Marshal, indented} {
				text, err := marshal(document)
				if got := RedactManifests(string(text)); err == nil && (strings.Contains(got, planted) || !strings.Contains(got, "shown")) {
					t.Errorf("%q became %q", text, got)
				}
			}
		}
	})
}

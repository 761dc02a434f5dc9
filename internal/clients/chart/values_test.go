package chart

import (
	"fmt"
	"strings"
	"testing"
)

func TestValues(t *testing.T) {
	stored := map[string]map[string]string{
		"ConfigMap/base": {"values.yaml": "{a: base, b: base, c: base}"},
		"Secret/private": {"values.yaml": "b: private", "token": "abc", "damaged": "planted: [planted"},
	}
	lookup := func(kind, name string) (map[string]string, bool, error) {
		data, found := stored[kind+"/"+name]
		return data, found, nil
	}
	for from, want := range map[string]string{
		"{kind: ConfigMap, name: base}, {kind: Secret, name: private}":     "map[a:base b:private c:inline]",
		"{kind: Secret, name: private, valuesKey: token, targetPath: d.e}": "map[c:inline d:map[e:abc]]",
		"{kind: Secret, name: gone, optional: true}":                       "map[c:inline]",
		"{kind: Secret, name: gone}":                                       "Secret apps/gone is not in Git or in the cluster",
		"{kind: ConfigMap, name: base, valuesKey: other}":                  "ConfigMap base has no key other",
		"{kind: Secret, name: private, valuesKey: damaged}":                "valuesFrom: Secret apps/private",
	} {
		values, err := Values(t.Context(), helmRelease(t, "values: {c: inline}, valuesFrom: ["+from+"]"), lookup)
		if got := fmt.Sprint(values, err); !strings.Contains(got, want) || strings.Contains(got, "planted") {
			t.Errorf("%s: want %q, got %q", from, want, got)
		}
	}
}

func TestALongReleaseNameIsShortened(t *testing.T) {
	fits := strings.Repeat("a", 53)
	name := func(wanted string) string { return ReleaseName(helmRelease(t, "releaseName: "+wanted)) }
	if name(fits) != fits || len(name(fits+"b")) != len(fits) || name(fits+"b") == name(fits+"c") {
		t.Errorf("want distinct names of 53 characters, got %s, %s and %s", name(fits), name(fits+"b"), name(fits+"c"))
	}
}

package chart

import (
	"bytes"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// UnusedKey is a key in a HelmRelease's values that has no effect.
type UnusedKey struct {
	Path []string
	// Nearest is the key of the chart's defaults that was probably meant, with dots. It may be empty.
	Nearest string
}

// maxSuspects limits how often one release is rendered again.
const maxSuspects = 5

// unusedKeys returns the keys of spec.values that neither the chart's defaults nor its templates name, and without
// which the chart renders the same.
func unusedKeys(r *Rendered, render func(values map[string]any) *Rendered) (unused []UnusedKey) {
	suspects := reading{chart: r.loaded}.suspects(r.GetValues(), r.loaded.Values, nil)
	// Chart.yaml names the dependencies, also those that are turned off, and the keys that turn them on.
	chartFile, _ := fileOf(r.loaded, "Chart.yaml")
	suspects = slices.DeleteFunc(suspects, func(key UnusedKey) bool {
		path := regexp.QuoteMeta(strings.Join(key.Path, "."))
		return key.Path[0] == "tags" || regexp.MustCompile(`(name|alias|condition):.*[ ",']`+path+`\b`).Match(chartFile)
	})
	for _, key := range suspects[:min(len(suspects), maxSuspects)] {
		values := copyMaps(r.Values)
		unstructured.RemoveNestedField(values, key.Path...)
		without := render(values)
		if without != nil && reflect.DeepEqual(without.Objects, r.Objects) && reflect.DeepEqual(without.Hooks, r.Hooks) {
			unused = append(unused, key)
		}
	}
	return unused
}

func copyMaps(values map[string]any) map[string]any {
	values = maps.Clone(values)
	for key, value := range values {
		if inner, isMap := value.(map[string]any); isMap {
			values[key] = copyMaps(inner)
		}
	}
	return values
}

// A reading is a chart, and the path of its values in those of the release.
type reading struct {
	chart *helmchart.Chart
	top   []string
}

// suspects compares the given values at a path with the chart's defaults there. An empty default takes any key.
func (r reading) suspects(given, defaults map[string]any, path []string) (keys []UnusedKey) {
	if len(defaults) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		inner, _ := given[key].(map[string]any)
		innerDefaults, _ := defaults[key].(map[string]any)
		_, isDefault := defaults[key]
		here := append(slices.Clone(path), key)
		switch dependency := r.dependency(key); {
		case path == nil && key == "global":
		case path == nil && dependency != nil:
			keys = append(keys, reading{dependency, append(slices.Clone(r.top), key)}.suspects(inner, dependency.Values, nil)...)
		case isDefault:
			keys = append(keys, r.suspects(inner, innerDefaults, here)...)
		case given[key] != nil && !isHelper.MatchString(key):
			nearest := r.nearest(here, defaults)
			if !r.mayRead(here, nearest != "") {
				keys = append(keys, UnusedKey{slices.Concat(r.top, here), nearest})
			}
		}
	}
	return keys
}

// isHelper matches a key that only holds a YAML anchor, or whose name is not known.
var isHelper = regexp.MustCompile(`^(x-|[._])|\$\{`)

func (r reading) dependency(name string) *helmchart.Chart {
	i := slices.IndexFunc(r.chart.Dependencies(), func(d *helmchart.Chart) bool { return d.Name() == name })
	if i < 0 {
		return nil
	}
	return r.chart.Dependencies()[i]
}

// mayRead reports whether the chart's text suggests that it reads a key, perhaps in a feature that is turned off.
func (r reading) mayRead(path []string, isNearMiss bool) bool {
	key, parent := path[len(path)-1], "Values"
	if len(path) > 1 {
		parent = path[len(path)-2]
	}
	if mentions(r.chart, parent+"."+key) || mentions(r.chart, `"`+key+`"`) && !isNearMiss {
		return true
	}
	// A template that takes the whole parent may pass on any key, as it does for labels and resources.
	return len(path) > 1 && mentions(r.chart, "."+parent, " ", ")", "}", "|") &&
		(!isNearMiss || mentions(r.chart, "."+key))
}

// mentions reports whether a template contains a text, followed by one of the endings or else by the end of a name.
func mentions(chart *helmchart.Chart, text string, endings ...string) bool {
	if endings == nil {
		endings = []string{" ", ")", "}", "|", ".", "\n"}
	}
	for _, file := range chart.Templates {
		for _, ending := range endings {
			if bytes.Contains(file.Data, []byte(text+ending)) {
				return true
			}
		}
	}
	return slices.ContainsFunc(chart.Dependencies(), func(d *helmchart.Chart) bool {
		return d.Metadata.Type == "library" && mentions(d, text, endings...)
	})
}

// nearest returns a similar key beside a path, or else the least deep key of the same name.
func (r reading) nearest(path []string, siblings map[string]any) string {
	parent, key := path[:len(path)-1], path[len(path)-1]
	if similar := config.Nearest(key, slices.Sorted(maps.Keys(siblings))); similar != "" {
		return strings.Join(slices.Concat(r.top, parent, []string{similar}), ".")
	}
	for level := [][]string{parent}; len(level) > 0; level = level[1:] {
		field, _, _ := unstructured.NestedFieldNoCopy(r.chart.Values, level[0]...)
		values, _ := field.(map[string]any)
		if _, found := values[key]; found {
			return strings.Join(slices.Concat(r.top, level[0], []string{key}), ".")
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			level = append(level, append(slices.Clone(level[0]), name))
		}
	}
	return ""
}

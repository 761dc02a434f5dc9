package scan

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Chart is what the manifests say about the chart of a HelmRelease.
type Chart struct {
	// Name is the name in Chart.yaml. It is empty if the source of the chart is not known.
	Name string
	// Guessed says that Name is only the end of the chart's address.
	Guessed bool
}

// archiveSuffix matches what `helm package` appends to the name of a chart.
var archiveSuffix = regexp.MustCompile(`-v?\d+\.\d+\.\d+.*\.tgz$`)

// ChartAmong returns the chart of a release, whose source is one of the objects.
func ChartAmong(objects []Object, release Release) Chart {
	source, address := chartAddress(objects, release)
	if address == "" {
		return Chart{}
	}
	name := archiveSuffix.ReplaceAllString(path.Base(address), "")
	return Chart{Name: name, Guessed: source.Kind != sourcev1.HelmRepositoryKind || IsPlaceholder(name)}
}

// chartAddress returns the source that serves a chart, and the chart's name, path or URL.
func chartAddress(objects []Object, release Release) (Ref, string) {
	if address := cmp.Or(release.Chart, release.URL); address != "" {
		return release.Source, address
	}
	i := slices.IndexFunc(objects, func(o Object) bool { return o.Ref() == release.Source })
	if i < 0 {
		return release.Source, ""
	}
	source := objects[i]
	if source.GetKind() != sourcev1.HelmChartKind {
		return release.Source, strings.TrimSuffix(source.Field("spec.url"), "/")
	}
	from := RefTo(source.Field("spec.sourceRef.kind"), source.GetNamespace(), source.Field("spec.sourceRef.name"))
	return from, source.Field("spec.chart")
}

// Charts returns the chart of each HelmRelease in the tree.
func (r *Result) Charts() map[Ref]Chart {
	var sources []Object
	var releases []Release
	for _, b := range r.Builds() {
		for _, o := range b.Objects {
			if release, isRelease := AsRelease(o); isRelease {
				releases = append(releases, release)
			} else if o.GroupVersionKind().Group == sourcev1.GroupVersion.Group {
				sources = append(sources, o)
			}
		}
	}
	charts := map[Ref]Chart{}
	for _, release := range releases {
		chart := ChartAmong(sources, release)
		source, address := chartAddress(sources, release)
		if r.Source != nil && source == r.SourceRef() {
			if name := nameInChartFile(r.Files, cleanPath(address)); name != "" {
				chart = Chart{Name: name}
			}
		}
		charts[release.Ref()] = chart
	}
	return charts
}

// nameInChartFile returns an empty string if the folder has no valid Chart.yaml.
func nameInChartFile(files Files, dir string) string {
	file := path.Join(dir, "Chart.yaml")
	content, err := files.Read(file)
	if err != nil {
		return ""
	}
	if _, err := flux.CheckYAML(file, content); err != nil {
		return ""
	}
	var metadata struct{ Name string }
	_ = yaml.Unmarshal(content, &metadata) // after an error, the name is empty
	return metadata.Name
}

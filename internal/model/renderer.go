package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A renderer renders the HelmReleases of one Tree, and decides which failures are certain.
type renderer struct {
	charts  Charts
	cluster chart.Cluster
	gates   chart.Gates
	// sources finds charts, and data has the Secrets and ConfigMaps.
	sources prereq.Resolver
	data    map[scan.Ref]scan.Object
}

func (t *Tree) newRenderer(charts Charts, cluster chart.Cluster) *renderer {
	r := &renderer{charts: charts, cluster: cluster, sources: *t.Resolver(), data: map[scan.Ref]scan.Object{}}
	r.gates = chart.GatesOf(t.Flux.NewestOrDefault(), t.Flux.Controller(flux.Helm))
	objects := slices.Concat(r.sources.Tree, t.ChartObjects())
	r.sources.Tree, r.sources.Anonymous = kube.Where(objects, scan.Object.IsFluxKind), true
	for _, o := range objects {
		if o.GetKind() == "Secret" || o.GetKind() == "ConfigMap" {
			r.data[o.Ref()] = o
		}
	}
	return r
}

// The reasons for a Rendering's Doubt.
const (
	hiddenValues = "some of its values are encrypted, or are not in Git"
	otherFiles   = "its source has files from other repositories"
	asksCluster  = "its chart asks the cluster for objects or APIs"
)

// render completes a Rendering. The error is for a failure that says nothing about the release.
func (r *renderer) render(ctx context.Context, out *scan.Rendering) error {
	release, err := r.resolve(ctx, out)
	if err != nil {
		out.Unknown = err // other rules report a source that is missing, and a field of the wrong type
		return nil
	}
	if release.Values, err = r.values(ctx, release.HelmRelease, out); err != nil {
		failOrDoubt(out, "spec.valuesFrom", err)
		return nil
	}
	preview, err := r.charts.Preview(ctx, release, r.cluster)
	if err != nil {
		return err
	}
	if preview.Rendered == nil {
		judgeLoad(out, preview.Err)
		return nil
	}
	out.Name, out.ExternalSchemas = preview.Chart, preview.SkippedSchemas != nil
	if chart.InstallsCRDs(release.HelmRelease) {
		out.CRDs, out.BesideCRDs = objectsOfChart(out, preview.CRDs, false), preview.BesideCRDs
	}
	if rejected := schemaErrors(preview.Err, out.Doubt != ""); rejected != nil {
		out.Err, out.ErrField = fmt.Errorf("%w:\n%s", ErrValues, strings.Join(rejected, "\n")), fieldIn(rejected[0])
		return nil
	}
	hidden := out.Doubt != ""
	if preview.AsksCluster && !hidden {
		out.Doubt = asksCluster
	}
	if preview.Err != nil {
		failOrDoubt(out, "spec.values", preview.Err)
		return nil
	}
	out.Objects, out.Hooks = objectsOfChart(out, preview.Objects, hidden), objectsOfChart(out, preview.Hooks, hidden)
	out.HasDeleteHooks = preview.HasDeleteHooks
	for _, key := range preview.Unused {
		out.UnusedValues = append(out.UnusedValues, scan.UnusedValue{Key: strings.Join(key.Path, "."), Nearest: key.Nearest})
	}
	return nil
}

// resolve finds a release's chart.
func (r *renderer) resolve(ctx context.Context, out *scan.Rendering) (release chart.Release, err error) {
	if scan.IsSealed(out.Unstructured) {
		return release, prereq.Unreadable(out.Object)
	}
	if out.Encrypted {
		out.Doubt = hiddenValues
	}
	release.Gates = r.gates
	if release.HelmRelease, err = kube.As[helmv2.HelmRelease](out.Unstructured); err != nil {
		return release, errors.New("its spec cannot be read")
	}
	sources := r.sources // a Resolver is for one release
	if release.Origin, err = sources.Origin(ctx, release.HelmRelease, out.Object); err != nil {
		return release, err
	}
	if from := sources.ChartSource; from != nil && (len(from.Spec.Include) > 0 || from.Spec.RecurseSubmodules) {
		out.Doubt = otherFiles
	}
	o := release.Origin
	if strings.Contains(fmt.Sprint(o.URL, o.Chart, o.Version, o.ValuesFiles), "${") {
		return release, errors.New("its chart depends on a variable that cannot be read")
	}
	if dir := path.Join(".", o.Chart); o.Files != nil && !slices.ContainsFunc(o.Files.Paths(), func(file string) bool {
		return file == dir || file == path.Join(dir, "Chart.yaml")
	}) {
		return release, fmt.Errorf("the files have no chart in %s", dir)
	}
	return release, nil
}

// values merges the values that Git shows. What it does not show is left out, or is a placeholder.
func (r *renderer) values(ctx context.Context, hr *helmv2.HelmRelease, out *scan.Rendering) (map[string]any, error) {
	return chart.Values(ctx, hr, func(kind, name string) (map[string]string, bool, error) {
		o, inGit := r.data[scan.RefTo(kind, hr.Namespace, name)]
		inGit = inGit && !scan.IsFilledLater(o.Unstructured)
		if !inGit || o.Encrypted {
			out.Doubt = cmp.Or(out.Doubt, hiddenValues)
		}
		if inGit && !scan.IsSealed(o.Unstructured) {
			data := scan.Data(o.Unstructured)
			if kind == "Secret" {
				out.Secrets = slices.Concat(out.Secrets, secret.ValuesOf(data))
			}
			return data, true, nil
		}
		data := map[string]string{}
		for _, from := range hr.Spec.ValuesFrom {
			if from.Kind == kind && from.Name == name && from.TargetPath != "" {
				data[from.GetValuesKey()] = "${HIDDEN}"
			} else if from.Kind == kind && from.Name == name {
				data[from.GetValuesKey()] = "{}"
			}
		}
		return data, true, nil
	})
}

func failOrDoubt(out *scan.Rendering, field string, err error) {
	if out.Doubt != "" && !errors.Is(err, flux.ErrLimit) {
		out.Unknown = errors.New("it does not render from here, and " + out.Doubt)
	} else {
		out.Err, out.ErrField = err, field
	}
}

// judgeLoad takes a chart that cannot be loaded for a fault, unless it may be fine for the cluster.
func judgeLoad(out *scan.Rendering, err error) {
	switch {
	case errors.Is(err, chart.ErrNotCached), errors.Is(err, chart.ErrUnreachable), errors.Is(err, chart.ErrDenied),
		out.Doubt == otherFiles:
		out.Unknown = err
	case out.Chart == "":
		out.Err, out.ErrField = err, "spec.chartRef"
	default:
		out.Err, out.ErrField = err, "spec.chart.spec.chart"
	}
}

// ErrValues marks the Err of a release whose values do not match the chart's schema.
var ErrValues = errors.New("the chart's schema rejects the values")

// schemaError matches one of the top causes in the error of Helm 4.2. The causes of an anyOf are indented below it.
var schemaError = regexp.MustCompile(`(?m)^- (at '([^']*)': .*)`)

// schemaErrors returns the lines of an error from a values schema that are certain. A value that is hidden can
// cause any of them, except for a key that is not allowed.
func schemaErrors(err error, hidden bool) (lines []string) {
	if err == nil || !strings.Contains(err.Error(), "values don't meet the specifications") {
		return nil
	}
	for _, match := range schemaError.FindAllStringSubmatch(err.Error(), -1) {
		if !hidden || strings.Contains(match[1], "': additional properties") && !strings.Contains(match[1], "${") {
			lines = append(lines, match[1])
		}
	}
	return lines
}

var notAllowed = regexp.MustCompile(`additional properties '([^']*)'`)

// fieldIn returns the field of the HelmRelease that a line of schemaErrors is about.
func fieldIn(line string) string {
	field := "spec.values" + strings.ReplaceAll(schemaError.FindStringSubmatch("- " + line)[2], "/", ".")
	if key := notAllowed.FindStringSubmatch(line); key != nil {
		field += "." + key[1]
	}
	return field
}

// objectsOfChart copies enough of each object for its namespace to be set. The rest stays shared.
func objectsOfChart(r *scan.Rendering, rendered []*unstructured.Unstructured, hidden bool) (objects []scan.Object) {
	for _, o := range rendered {
		fields := maps.Clone(o.Object)
		if metadata, isMap := fields["metadata"].(map[string]any); isMap {
			fields["metadata"] = maps.Clone(metadata)
		}
		objects = append(objects, scan.Object{
			Unstructured: &unstructured.Unstructured{Object: fields}, File: r.File, Encrypted: hidden,
		})
	}
	return objects
}

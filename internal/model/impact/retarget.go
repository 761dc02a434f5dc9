package impact

import (
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Release is a HelmRelease that has been installed.
type Release struct {
	scan.Object
	Chart scan.Chart
}

// ReleasesAmong returns the installed HelmReleases among Flux's objects in a cluster.
func ReleasesAmong(live []*unstructured.Unstructured) (releases []Release) {
	objects := make([]scan.Object, len(live))
	for i, o := range live {
		objects[i].Unstructured = o
	}
	for _, o := range objects {
		if release, isRelease := scan.AsRelease(o); isRelease && o.Field("status.storageNamespace") != "" {
			releases = append(releases, Release{o, scan.ChartAmong(objects, release)})
		}
	}
	return releases
}

// A releaseTarget is what helm-controller 1.6 knows a release by. If one part changes, it uninstalls the release.
type releaseTarget struct{ name, namespace, storage string }

func targetOf(o scan.Object) releaseTarget {
	hr := helmv2.HelmRelease{Spec: helmv2.HelmReleaseSpec{
		ReleaseName:      o.Field("spec.releaseName"),
		TargetNamespace:  o.Field("spec.targetNamespace"),
		StorageNamespace: o.Field("spec.storageNamespace"),
	}}
	hr.Namespace, hr.Name = o.GetNamespace(), o.GetName()
	return releaseTarget{hr.GetReleaseName(), hr.GetReleaseNamespace(), hr.GetStorageNamespace()}
}

// installed returns what helm-controller has recorded. That differs from the spec until it has acted on a change.
func (r Release) installed() (releaseTarget, scan.Chart) {
	const longestName = 53 // helm-controller shortens a longer name, and adds a hash
	target, chart := targetOf(r.Object), r.Chart
	history, _, _ := unstructured.NestedSlice(r.Unstructured.Object, "status", "history")
	if len(history) == 0 {
		return target, chart
	}
	var latest struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
		ChartName string `json:"chartName"`
	}
	fields, _ := history[0].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &latest) != nil {
		return target, chart
	}
	if len(target.name) <= longestName {
		target.name = latest.Name
	}
	target.namespace, target.storage = latest.Namespace, r.Field("status.storageNamespace")
	return target, scan.Chart{Name: latest.ChartName}
}

// retargeting describes the change for which helm-controller uninstalls a release; empty if there is none.
func (r Release) retargeting(manifest scan.Object, chart scan.Chart) (change string, certain bool) {
	was, oldChart := r.installed()
	now := targetOf(manifest)
	for _, part := range []struct{ what, was, now string }{
		{"storage namespace", was.storage, now.storage},
		{"target namespace", was.namespace, now.namespace},
		{"release name", was.name, now.name},
	} {
		// A cluster has the value of a variable that the build could not read.
		unread := strings.Contains(part.now, "${") && !strings.Contains(part.was, "${") && r.GetUID() != ""
		if part.was != part.now && !unread {
			change = fmt.Sprintf("its %s changes from %s to %s", part.what, part.was, part.now)
			return change, !strings.Contains(part.was+part.now, "${")
		}
	}
	inPlace := manifest.Field("spec.upgrade.chartNameChangeStrategy") == string(helmv2.ChartNameChangeStrategyInPlaceUpdate)
	sameAddress := chart.Guessed && (chart.Name == r.Chart.Name || strings.Contains(chart.Name, "${") && r.GetUID() != "")
	if inPlace || sameAddress || chart.Name == "" || oldChart.Name == "" || chart.Name == oldChart.Name {
		return "", false
	}
	return fmt.Sprintf("its chart changes from %s to %s", oldChart.Name, chart.Name), !chart.Guessed && !oldChart.Guessed
}

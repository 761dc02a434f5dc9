package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// findOutside lists the live objects that something other than this repository writes with a removed version or field.
func findOutside(ctx context.Context, r *run, p *Plan, migrations []Migration) (stalled, others []string) {
	if migrations == nil {
		return nil, nil
	}
	built, target := map[string]bool{}, upgrade.APIsOf(p.CRDs())
	if p.Tree != nil {
		for _, b := range p.Tree.AllBuilds() {
			for _, o := range b.Objects {
				built[ssautils.FmtUnstructured(o.Unstructured)] = true
			}
		}
	}
	for _, m := range migrations {
		for _, o := range m.Objects {
			name, origin := ssautils.FmtUnstructured(o), originOf(o)
			if built[name] || origin == "" {
				continue
			}
			removed := target.Ignores(o)
			version := cmp.Or(versionInInventory(r.state.Kustomizations(), o), versionInRelease(ctx, r, o))
			switch {
			case version == "":
				removed = append(removed, m.oldSpecVersions(o)...)
			case m.Removes(version):
				removed = append(removed, m.Next.Spec.Group+"/"+version)
			}
			line := fmt.Sprintf("%s (%s), from %s", name, strings.Join(removed, ", "), origin)
			switch {
			case len(removed) == 0:
			case version != "" && (m.Removes(version) || o.GetKind() != "Alert"): // a lost summary stops nothing
				stalled = append(stalled, line)
			default:
				others = append(others, line)
			}
		}
	}
	return stalled, others
}

// oldSpecVersions returns the removed API versions at which an object's spec was written.
func (m Migration) oldSpecVersions(o *unstructured.Unstructured) (versions []string) {
	for _, entry := range m.OldWriters(o) {
		if slices.Contains(kube.ManagersOf(o, "spec"), entry.Manager) {
			versions = append(versions, entry.APIVersion)
		}
	}
	return slices.Compact(versions)
}

// versionInInventory returns the API version in the manifest that a Kustomization applies; empty if none applies it.
// managedFields cannot tell: Flux does not apply an object again if only its API version has changed in Git.
func versionInInventory(kustomizations []*kustomizev1.Kustomization, o *unstructured.Unstructured) string {
	id := object.UnstructuredToObjMetadata(o).String()
	for _, k := range kustomizations {
		if k.Status.Inventory == nil || k.Spec.KubeConfig != nil {
			continue
		}
		for _, entry := range k.Status.Inventory.Entries {
			if entry.ID == id {
				return entry.Version
			}
		}
	}
	return ""
}

// versionInRelease returns the API version in the manifest that Helm has stored for a HelmRelease; empty if the
// object is from none, or if the record cannot be read.
func versionInRelease(ctx context.Context, r *run, o *unstructured.Unstructured) string {
	owner := scan.RefTo("HelmRelease", o.GetLabels()["helm.toolkit.fluxcd.io/namespace"],
		o.GetLabels()["helm.toolkit.fluxcd.io/name"])
	live := r.state.Cluster.Objects.Value
	i := slices.IndexFunc(live, func(o *unstructured.Unstructured) bool { return scan.RefOf(o) == owner })
	if i < 0 {
		return ""
	}
	release := scan.Object{Unstructured: live[i]}
	revision, _, _ := unstructured.NestedInt64(release.Object, "status", "lastReleaseRevision")
	if history, _, _ := unstructured.NestedSlice(release.Object, "status", "history"); len(history) > 0 {
		latest, _ := history[0].(map[string]any)
		revision, _, _ = unstructured.NestedInt64(latest, "version")
	}
	name := fmt.Sprintf("sh.helm.release.v1.%s.v%d", o.GetAnnotations()[kube.HelmReleaseAnnotation], revision)
	namespace := cmp.Or(release.Field("spec.storageNamespace"), owner.Namespace)
	record, _ := r.Cluster.Object(ctx, corev1.SchemeGroupVersion.WithKind("Secret"), namespace, name)
	if record == nil {
		return ""
	}
	manifests, _ := chart.ObjectsInRecord(record)
	for _, manifest := range manifests {
		if manifest.GetKind() == o.GetKind() && manifest.GetName() == o.GetName() {
			return manifest.GroupVersionKind().Version
		}
	}
	return ""
}

// originOf says where an object comes from. It is empty for a HelmChart that helm-controller made for a HelmRelease.
func originOf(o *unstructured.Unstructured) string {
	labels, managers := o.GetLabels(), kube.ManagersOf(o, "spec")
	switch release := o.GetAnnotations()[kube.HelmReleaseAnnotation]; {
	case release != "":
		return "the chart of Helm release " + o.GetAnnotations()[kube.HelmNamespaceAnnotation] + "/" + release
	case labels[flux.OwnerNameLabel] != "":
		return "Kustomization " + labels[flux.OwnerNamespaceLabel] + "/" + labels[flux.OwnerNameLabel]
	case slices.Contains(managers, flux.Helm):
		return ""
	}
	return "field manager " + strings.Join(managers, ", ")
}

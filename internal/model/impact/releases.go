package impact

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

const restOfChart = "the objects of its chart that the files do not show"

// releaseMembers returns what a HelmRelease applies, as far as the files show it.
func (x *index) releaseMembers(hr scan.Object) members {
	owner, r := hr.Ref().ID(), x.renderingOf(hr)
	var objects []scan.Object
	if r != nil {
		objects = slices.Clone(r.Objects)
	}
	exact := r != nil && r.Doubt == ""
	if !exact {
		rest := newPart(owner, restOfChart, []any{x.inputsOf(hr), objects}, true)
		if keepsEverything(hr) {
			rest.SetAnnotations(labels.Set{helmPolicyKey: "keep"})
		}
		objects = append(objects, rest)
	}
	return newMembers(objects, exact)
}

// keepsEverything reports whether the post-renderers of a release give Helm's keep to an object of any kind and name.
func keepsEverything(hr scan.Object) bool {
	renderers, _, _ := unstructured.NestedSlice(hr.Object, "spec", "postRenderers")
	text := []byte("{apiVersion: unknown.invalid/v0, kind: Unknown, metadata: {name: unknown}}")
	for _, item := range renderers {
		fields, _ := item.(map[string]any)
		renderer, err := kube.As[struct {
			Kustomize kube.Overlay `json:"kustomize"`
		}](&unstructured.Unstructured{Object: fields})
		if err != nil {
			return false
		}
		if patched, err := renderer.Kustomize.Apply(text); err == nil { // a patch with no target is for another object
			text = patched
		}
	}
	probe, err := ssautils.ReadObject(bytes.NewReader(text))
	return err == nil && isKeptByHelm(probe)
}

// addsKeep reports whether a post-renderer of a release mentions Helm's keep.
func addsKeep(hr scan.Object) bool {
	renderers, _, _ := unstructured.NestedFieldNoCopy(hr.Object, "spec", "postRenderers")
	return strings.Contains(fmt.Sprint(renderers), path.Base(helmPolicyKey))
}

// revisionOf selects one revision from the history of a release, which is not empty.
type revisionOf func(helmv2.Snapshots) *helmv2.Snapshot

// lastDeployed is the revision with which an upgrade compares. Helm passes over those that have failed.
func lastDeployed(history helmv2.Snapshots) *helmv2.Snapshot {
	history.SortByVersion()
	isDeployed := func(s *helmv2.Snapshot) bool { return s.Status == "deployed" }
	return history[max(0, slices.IndexFunc(history, isDeployed))]
}

// stored returns the manifest that Helm has stored for a release. For one whose record cannot be read, it returns
// the inventory, which has no annotations.
func (p *prediction) stored(ctx context.Context, live *unstructured.Unstructured, which revisionOf) (members, error) {
	if a := p.before.imagined; a != nil {
		return a.members[object.UnstructuredToObjMetadata(live)], nil
	}
	if objects := p.recordOf(ctx, live, which); objects != nil {
		return newMembers(objects, true), nil
	}
	objects, err := inventoryOf(live)
	return newMembers(objects, false), err
}

// recordOf returns nil if Helm's record cannot be read, as by a user who may not read Secrets.
func (p *prediction) recordOf(
	ctx context.Context, live *unstructured.Unstructured, which revisionOf,
) (objects []scan.Object) {
	hr, err := kube.As[helmv2.HelmRelease](live)
	if err != nil || hr.Status.History.Latest() == nil {
		return nil
	}
	snapshot := which(hr.Status.History)
	name := fmt.Sprintf("sh.helm.release.v1.%s.v%d", snapshot.Name, snapshot.Version)
	record, _ := p.before.Object(ctx, corev1.SchemeGroupVersion.WithKind("Secret"), hr.Status.StorageNamespace, name)
	if record == nil {
		return nil
	}
	manifests, _ := chart.ObjectsInRecord(record)
	for _, o := range manifests {
		o.SetNamespace(cmp.Or(o.GetNamespace(), snapshot.Namespace)) // a read of a cluster-wide kind ignores it
		objects = append(objects, scan.Object{Unstructured: o})
	}
	return objects
}

// releaseEffects returns what follows from the update of a HelmRelease: an uninstall, or an upgrade.
func (p *prediction) releaseEffects(ctx context.Context, u update) []*cause {
	resumed := !isSuspendedAfter(u.live, isSuspended(u.live), u.manifest.Unstructured)
	if change, known := p.releases[u.id()].retargeting(u.manifest, p.after.chartOf(u.manifest)); change != "" {
		return []*cause{u.cause(Retargeted, change, known && resumed)}
	}
	now := p.after.releaseMembers(u.manifest)
	switch {
	case p.after.fails(u.manifest):
		return nil
	case p.before.imagined == nil && now.unknown:
		if !kube.Contains(u.live.Object["spec"], u.manifest.Object["spec"]) {
			p.Unknown = append(p.Unknown, Unknown{u.id(), restOfChart})
		}
		return nil
	}
	was, err := p.stored(ctx, u.live, lastDeployed)
	if err != nil {
		p.Unknown = append(p.Unknown, Unknown{u.id(), "its inventory could not be read: " + err.Error()})
	}
	if was.unknown && !now.unknown || was.exact != now.exact && p.before.imagined != nil {
		p.Unknown = append(p.Unknown, Unknown{u.id(), restOfChart})
	}
	was.exact = was.exact && resumed && !hasDependencies(u.manifest) && !p.mayKeepOldChart(u)
	// In an upgrade, Helm reads keep from the live object, and never creates an object again.
	deletes := func(live *unstructured.Unstructured) bool {
		kind := live.GroupVersionKind().GroupKind()
		return kind != partKind && live.GetAnnotations()[helmPolicyKey] != "keep" && !p.mayStayInChart(kind, was)
	}
	rule := memberRule{leaves: HelmUpgrade, deletes: deletes, force: never}
	return append(p.memberEffects(ctx, u, was, now, rule), p.hookCauses(u)...)
}

// mayKeepOldChart reports whether source-controller may not notice that the files of a chart in Git have changed.
func (p *prediction) mayKeepOldChart(u update) bool {
	if u.manifest.Field("spec.chart.spec.sourceRef.kind") != sourcev1.GitRepositoryKind ||
		u.manifest.Field("spec.chart.spec.reconcileStrategy") == sourcev1.ReconcileStrategyRevision {
		return false
	}
	if a := p.before.imagined; a != nil {
		dir := path.Join(".", u.manifest.Field("spec.chart.spec.chart"))
		was, now := a.renderingOf(scan.Object{Unstructured: u.live}), p.after.renderingOf(u.manifest)
		return was == nil || now == nil || was.Name == now.Name && !slices.Equal(a.filesIn(dir), p.after.filesIn(dir))
	}
	return true
}

// mayStayInChart reports whether an object may only seem to leave a chart. A chart may make it only if its CRD exists,
// and that CRD may be in another chart that is not rendered. An inventory also lists the CRDs of the crds folder.
func (p *prediction) mayStayInChart(kind schema.GroupKind, was members) bool {
	if p.before.imagined == nil && kind == crdKind {
		return all(was.manifests, func(o scan.Object) bool { return o.Object["spec"] == nil })
	}
	incomplete := slices.ContainsFunc(p.after.Releases, func(r scan.Rendering) bool { return !r.IsRendered() })
	wasDefined := p.before.imagined == nil || p.before.imagined.definitions[kind] != nil
	return incomplete && !scan.IsBuiltIn(kind.Group) && wasDefined && p.after.definitions[kind] == nil
}

// uninstallCauses returns a cause for each object of a release. It marks a release whose objects are not known.
func (p *prediction) uninstallCauses(ctx context.Context, parent *candidate) (causes []*cause, err error) {
	live, err := p.whole(ctx, parent)
	if live == nil {
		parent.Data = err != nil
		return nil, err
	}
	hr := scan.Object{Unstructured: live}
	suspended := []bool{isSuspended(live)}
	for _, s := range p.specs {
		if manifest := s.update(live); manifest != nil {
			suspended = append(suspended, isSuspendedAfter(live, suspended[0], manifest))
		}
	}
	// A release that stays is resumed one day.
	stays := slices.ContainsFunc(parent.causes, func(c *cause) bool { return c.kind == Retargeted })
	if !slices.Contains(suspended, false) && !stays {
		return nil, nil
	}
	if _, isRemote, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", "kubeConfig"); isRemote &&
		!keepsEverything(hr) {
		parent.Data, parent.Takes = true, "its objects in another cluster"
		return nil, nil
	}
	stored, err := p.stored(ctx, live, helmv2.Snapshots.Latest)
	switch {
	case stored.unknown && p.before.imagined == nil:
		parent.Data, parent.Takes = true, "the objects of its release, which could not be read"
	case p.before.imagined != nil && p.before.imagined.mayRunDeleteHooks(hr):
		parent.Data, parent.Takes = true, "what the hooks of its chart delete"
	}

	// An uninstall reads keep only from the stored manifest. An upgrade may still replace that one.
	versions := append([]members{stored}, p.next[parent.ID]...)
	deletes := func(member *unstructured.Unstructured) func(members) bool {
		return func(version members) bool {
			manifest := version.find(object.UnstructuredToObjMetadata(member))
			return manifest != nil && manifest.GetAnnotations()[helmPolicyKey] == "" // Helm keeps it for any value
		}
	}
	possible := func(member *unstructured.Unstructured) bool { return slices.ContainsFunc(versions, deletes(member)) }
	certain := func(member *unstructured.Unstructured) bool {
		// An inventory also lists the CRDs of the crds folder, which Helm never deletes.
		byInventory := p.before.imagined == nil && member.GroupVersionKind().GroupKind() != crdKind && !isKeptByHelm(member)
		return (stored.exact || byInventory) && all(versions, deletes(member)) && !slices.Contains(suspended, true) &&
			p.canUninstall(hr)
	}
	for _, o := range stored.manifests {
		e := entry{o.Ref().ID(), o.GroupVersionKind().Version}
		causes = append(causes, &cause{entry: e, kind: Uninstalled, parent: parent, possible: possible, certain: certain})
	}
	return causes, err
}

// canUninstall reports whether helm-controller keeps all that it needs: itself, its account and Helm's record.
func (p *prediction) canUninstall(hr scan.Object) bool {
	storage := object.ObjMetadata{GroupKind: namespaceKind, Name: targetOf(hr).storage}
	return p.crds[helmReleaseKind] == nil && p.byID[storage] == nil &&
		!p.mayLoseAccount(hr.GetNamespace(), hr.Field("spec.serviceAccountName"))
}

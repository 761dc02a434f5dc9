package plan

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/ssa/normalize"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// buildPrerequisite builds a folder with the real values.
func (p *planner) buildPrerequisite(ctx context.Context, dir string) ([]scan.Object, error) {
	builds := p.Builds()
	if prereq.BuildOf(builds, dir) != nil {
		builds = p.decryptedBuilds(ctx)
	}
	return prereq.Folder(ctx, p.Commit.Files(), builds, dir, p.decryptionKeys(ctx)...)
}

// supplyData lets the builds see a folder's Secrets and ConfigMaps.
//
// An apply removes the keys that an earlier one set. One may be the only copy of a value, so all are applied again.
func (p *planner) supplyData(ctx context.Context, q *Prerequisite) {
	for i, o := range q.Built {
		q.Secrets = append(q.Secrets, o.Secrets...)
		ref := scan.Ref{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
		if o.GetAPIVersion() != "v1" || ref.Kind != "Secret" && ref.Kind != "ConfigMap" || o.Encrypted {
			continue
		}
		if ref.Kind == "Secret" {
			q.Secrets = append(q.Secrets, secret.ValuesOf(scan.Data(o.Unstructured))...)
		}
		if live, _ := p.read.Object(ctx, o.GroupVersionKind(), ref.Namespace, ref.Name); !p.mayApply(live) {
			continue
		}
		data := map[string]string{}
		maps.Copy(data, p.stored(ctx, ref))
		for key, value := range scan.Data(o.Unstructured) {
			data[key] = withStoredAgeKeys(key, value, data[key])
		}
		p.planned[ref] = maps.Clone(data)
		if ref.Kind == "Secret" {
			for key, value := range data {
				data[key] = base64.StdEncoding.EncodeToString([]byte(value))
			}
		}
		merged := o.DeepCopy()
		delete(merged.Object, "stringData")
		delete(merged.Object, "data")
		if len(data) > 0 {
			_ = unstructured.SetNestedStringMap(merged.Object, data, "data") // data was just removed
		}
		q.Built[i].Unstructured = merged
	}
}

// mayApply reports whether a prerequisite's object is fluxstrap's to write. It is while it is missing, and while
// fluxstrap has applied it and Flux has never synced.
func (p *planner) mayApply(live *unstructured.Unstructured) bool {
	if live == nil {
		return true
	}
	ours := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == kube.ApplyManager }
	return !p.hasSynced() && live.GetLabels()[flux.OwnerNameLabel] == "" && slices.ContainsFunc(live.GetManagedFields(), ours)
}

func (p *planner) planFolder(ctx context.Context, q *Prerequisite, namespaces []scan.Object) error {
	for _, o := range q.Built {
		q.images = append(q.images, prereq.Images([]*unstructured.Unstructured{o.Unstructured})...)
		if !o.Encrypted {
			p.needNamespace(ctx, q, o.GetNamespace(), namespaces)
			p.claim(ctx, q, o.Unstructured)
			continue
		}
		if live, _ := p.read.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName()); live == nil && !p.listsImages {
			return prereq.Unreadable(o)
		}
	}
	return nil
}

// needNamespace adds a namespace as Git describes it, since its labels may be what admits the pods.
func (p *planner) needNamespace(ctx context.Context, q *Prerequisite, name string, described prereq.Tree) {
	namespace := kube.New(corev1.SchemeGroupVersion.WithKind("Namespace"), "", name)
	if o := described.Get(scan.Ref{Kind: "Namespace", Name: name}); o != nil && !o.Encrypted {
		namespace = o.Unstructured
	}
	// A first install applies Flux's own namespace before every prerequisite.
	if name != "" && render.Find(p.Wanted(), "Namespace", name) == nil {
		p.claim(ctx, q, namespace)
	}
}

// claim adds an object to a prerequisite, unless an earlier one has it.
func (p *planner) claim(ctx context.Context, q *Prerequisite, wanted *unstructured.Unstructured) {
	o := &Object{Unstructured: wanted.DeepCopy(), Action: Keep}
	same := func(other *Object) bool { return other.String() == o.String() }
	if slices.ContainsFunc(q.Objects, same) || slices.ContainsFunc(p.prerequisiteObjects(), same) {
		return
	}
	q.Objects = append(q.Objects, o)
	if p.state.Cluster.Err != nil {
		return
	}
	_ = normalize.Unstructured(o.Unstructured) // an object that fails here fails its dry run too
	unstructured.RemoveNestedField(o.Object, "status")
	o.Live, o.Err = p.read.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
	p.failedRead(o.Err)
	if o.Err == nil && p.mayApply(o.Live) {
		p.compare(ctx, o)
	}
}

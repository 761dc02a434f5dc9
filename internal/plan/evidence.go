package plan

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Evidence is what the checks need to know about a plan, and cannot read themselves.
type Evidence struct {
	// MissingPermissions are those that the steps need and the user does not have.
	MissingPermissions state.Observed[[]kube.Permission]
	// Flux has the dry runs of Flux's changed objects and of their pods.
	Flux []DryRun
	// Root has the dry runs of the user's objects in the cluster's path.
	Root []DryRun
	// Volumes are the cluster's PersistentVolumes, and those among Flux's objects. They are read only for a new claim.
	Volumes state.Observed[[]*corev1.PersistentVolume]
	// PodsUntried says that some pods cannot be tried until their namespace, quota and ServiceAccount exist.
	PodsUntried   bool
	Undecryptable []model.Undecryptable
	// WebhooksErr is why the repository's webhooks could not be listed.
	WebhooksErr error
	// Webhook is for doctor, and nil if the cluster has no Receiver of fluxstrap's.
	// Its value is nil if the Git host lacks it.
	Webhook *state.Observed[*forge.Hook]
	// UnusedKeys are for doctor.
	UnusedKeys []desire.StoredKey
}

// DryRun is the API server's answer for one object.
type DryRun struct {
	scan.Object
	Err error
	// Dropped are the unknown fields that Flux leaves out when it applies the object.
	Dropped []string
}

// askServer tries the plan with access reviews and dry runs.
func askServer(ctx context.Context, r *run, p *Plan) {
	p.Evidence.Undecryptable = p.Tree.Undecryptable(ctx)
	if r.state.Cluster.Err != nil {
		return
	}
	var reviews sync.WaitGroup
	defer reviews.Wait()
	reviews.Go(func() { askPermissions(ctx, r, p) })

	e := &p.Evidence
	for _, o := range p.Changed() {
		e.Flux = append(e.Flux, DryRun{Object: scan.Object{Unstructured: o.Unstructured}, Err: o.Rejection})
	}
	findDeadWebhooks(ctx, r, p)
	if len(NewClaims(p)) > 0 {
		live, err := r.Cluster.List(ctx, corev1.SchemeGroupVersion.WithKind("PersistentVolume"))
		e.Volumes = state.Of(kube.AllAs[corev1.PersistentVolume](append(live, p.Wanted()...), "PersistentVolume"), err)
	}
	pods := newPods(p)
	tried := slices.Concat(pods, unappliedObjects(r, p))
	_ = kube.ForEach(tried, func(i int, d DryRun) error {
		if i%desire.ManyObjects == 0 && len(tried) > desire.ManyObjects {
			r.Progress.Startf("checking %d objects with dry runs (%d done)", len(tried), i)
		}
		applied := kube.AsFluxApplies(d.Unstructured)
		tried[i].Err, tried[i].Dropped = dryRun(ctx, r, applied), kube.DroppedFields(d.Unstructured, applied)
		return nil
	})
	e.Flux, e.Root = append(e.Flux, tried[:len(pods)]...), tried[len(pods):]
	expectPrerequisiteKinds(p)
}

func askPermissions(ctx context.Context, r *run, p *Plan) {
	if r.state.Cluster.Err == nil {
		needed := append(p.Steps.Permissions(), kube.Permissions("", "secrets", p.Layout.Namespace, "get")...)
		p.Evidence.MissingPermissions = state.Of(r.API.MissingPermissions(ctx, needed))
	}
}

func dryRun(ctx context.Context, r *run, object *unstructured.Unstructured) error {
	_, err := r.API.DryRun(ctx, object)
	if kube.Classify(err) != kube.Malformed {
		return err
	}
	// It may only conflict with fields that Flux would remove, so it is tried again under Flux's field manager.
	live, _ := r.Cluster.Object(ctx, object.GroupVersionKind(), object.GetNamespace(), object.GetName())
	if live == nil {
		return err
	}
	object = object.DeepCopy()
	kube.InheritOwnerLabels(object, live)
	_, err = r.API.DryRun(ctx, object)
	return err
}

// newPods returns a pod of each changed Deployment for which admission would give a true answer.
func newPods(p *Plan) (pods []DryRun) {
	changed := p.Changed()
	missing := func(kind, name string) bool {
		return slices.ContainsFunc(changed, func(o *Object) bool {
			return o.Action == Create && o.GetKind() == kind && (name == "" || o.GetName() == name)
		})
	}
	for _, d := range kube.AllAs[appsv1.Deployment](unwrap(changed), "Deployment") {
		pod := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
		pod.APIVersion, pod.Kind, pod.Name, pod.Namespace = "v1", "Pod", d.Name, d.Namespace
		// A policy may refuse a pod that has no owner, and the real one will have a ReplicaSet.
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: d.Name, UID: "dry-run", Controller: new(true)},
		}
		pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: "dry-run"})
		if missing("Namespace", "") || missing("ResourceQuota", "") ||
			missing("ServiceAccount", pod.Spec.ServiceAccountName) {
			p.Evidence.PodsUntried = true
		} else if fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod); err == nil {
			pods = append(pods, DryRun{Object: scan.Object{Unstructured: &unstructured.Unstructured{Object: fields}}})
		}
	}
	return pods
}

// unappliedObjects returns the user's objects in the root path that Flux has not yet applied from this commit.
// Secrets are left out, because an error would quote them.
func unappliedObjects(r *run, p *Plan) (untried []DryRun) {
	if p.Tree == nil {
		return nil
	}
	applied := map[string]bool{}
	root, head := r.state.Install.RootOrDefault(), p.Base.Commit()
	if root.Status.Inventory != nil && head != "" && strings.HasSuffix(root.Status.LastAppliedRevision, head) {
		for _, entry := range root.Status.Inventory.Entries {
			applied[entry.ID] = true
		}
	}
	for _, o := range p.Tree.Root.Objects {
		skipped := o.Encrypted || ssautils.IsSecret(o.Unstructured) || kube.IsIgnoredByFlux(o.Unstructured) ||
			p.IsFlux(o)
		if !skipped && !applied[object.UnstructuredToObjMetadata(o.Unstructured).String()] {
			untried = append(untried, DryRun{Object: o})
		}
	}
	return untried
}

// NewClaims returns the PersistentVolumeClaims among Flux's objects that would be created.
func NewClaims(p *Plan) []*corev1.PersistentVolumeClaim {
	created := kube.Where(p.Objects, func(o *Object) bool { return o.Action == Create })
	return kube.AllAs[corev1.PersistentVolumeClaim](unwrap(created), "PersistentVolumeClaim")
}

// Package diagnose follows a running Flux to the first cause of a fault, and holds the one wait that does so.
package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/model"
)

// State is Flux's namespace at one moment. A list that the caller may not read is empty.
type State struct {
	Deployments    []*appsv1.Deployment
	ReplicaSets    []*appsv1.ReplicaSet
	Pods           []*corev1.Pod
	Events         []*corev1.Event
	Sources        []*kube.Source
	Kustomizations []*kustomizev1.Kustomization
	// Time is by the API server's clock.
	Time time.Time

	// Log returns the last lines that a container wrote before it crashed.
	Log func(*corev1.Pod, corev1.ContainerStatus) []string
	// Stopped reports whether a component of the control plane is seen not to renew its Lease.
	Stopped func(component string) bool
}

// Watcher keeps a State current, and waits on it.
type Watcher struct {
	// Controllers are those whose pods every wait also watches.
	Controllers []string
	// NewCredential says that the Git host may need a moment to know the key.
	NewCredential bool
	// NoRetries keeps the waits from asking a controller to try again.
	NoRetries bool
	// Built is the repository as Flux builds it, if that is known. A failure in the tree then names its file.
	Built *model.Tree

	kube     *cluster.Client
	root     *kustomizev1.Kustomization
	timeout  time.Duration
	progress finding.Progress
	changed  cluster.Signal
	state    func() (State, error)
	asked    applyRequest
	secrets  SecretReader
}

// Watch starts to follow a root Kustomization, its source and the controllers, until ctx ends.
func Watch(ctx context.Context, c clients.Set, root *kustomizev1.Kustomization) *Watcher {
	w := &Watcher{
		Controllers: flux.Core(),
		kube:        c.Kube, root: root, timeout: c.Timeout, progress: c.Progress, changed: cluster.NewSignal(),
		secrets: SecretReader{Kube: c.Kube, Progress: c.Progress},
	}
	in := func(group, resource, labels string) cluster.Selection {
		return cluster.Selection{Resource: cluster.Resource(group, resource), Namespace: root.Namespace, Labels: labels}
	}
	deployments := Mirror[appsv1.Deployment](ctx, w, in("apps", "deployments", kube.PartOfFlux))
	replicaSets := Mirror[appsv1.ReplicaSet](ctx, w, in("apps", "replicasets", ""))
	pods := Mirror[corev1.Pod](ctx, w, in("", "pods", ""))
	events := Mirror[corev1.Event](ctx, w, in("", "events", ""))
	roots := Mirror[kustomizev1.Kustomization](ctx, w, in(kustomizev1.GroupVersion.Group, "kustomizations", ""))
	sources := Mirror[kube.Source](ctx, w, cluster.Selection{
		Resource: cluster.FluxResource(root.Spec.SourceRef.Kind), Namespace: kube.SourceKey(root).Namespace,
	})

	log, stopped := w.crashLogs(ctx), w.stoppedComponents(ctx)
	w.state = func() (s State, err error) {
		var deploymentsErr, sourcesErr error
		s.Time, s.Log, s.Stopped = c.Kube.Now(), log, stopped
		s.Deployments, deploymentsErr = deployments.Items()
		if apierrors.IsForbidden(deploymentsErr) {
			deploymentsErr = nil
		}
		s.ReplicaSets, _ = replicaSets.Items()
		s.Pods, _ = pods.Items()
		s.Events, _ = events.Items()
		s.Sources, sourcesErr = sources.Items()
		s.Kustomizations, err = roots.Items()
		w.secrets.Kustomizations(ctx, s.Kustomizations, w.Built)
		return s, cmp.Or(err, sourcesErr, deploymentsErr)
	}
	return w
}

// Mirror watches more objects, whose changes also wake the watcher's waits.
func Mirror[T any](ctx context.Context, w *Watcher, s cluster.Selection) *cluster.Mirror[T] {
	return cluster.Watch[T](ctx, w.kube, s, w.changed)
}

// State returns the present state. The error says why the sync objects may be stale.
func (w *Watcher) State() (State, error) { return w.state() }

// crashLogs reads each crash's log once.
func (w *Watcher) crashLogs(ctx context.Context) func(*corev1.Pod, corev1.ContainerStatus) []string {
	logs := map[string][]string{}
	return func(pod *corev1.Pod, status corev1.ContainerStatus) []string {
		crash := fmt.Sprint(pod.UID, status.Name, status.RestartCount, status.State.Terminated != nil)
		if _, read := logs[crash]; !read {
			w.secrets.Pod(ctx, pod)
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			var err error
			if logs[crash], err = w.kube.Log(ctx, pod, status.Name, status.State.Terminated == nil, 5); err != nil {
				logs[crash] = []string{"(the log could not be read: " + err.Error() + ")"}
			}
		}
		return logs[crash]
	}
}

// stoppedComponents compares a Lease with its own earlier state, so that no two clocks need to agree.
// A working component renews its Lease every two seconds.
func (w *Watcher) stoppedComponents(ctx context.Context) func(string) bool {
	type sighting struct{ renewed, since, read time.Time }
	sightings := map[string]sighting{}
	return func(component string) bool {
		s := sightings[component]
		if time.Since(s.read) >= time.Second {
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			lease, _ := cluster.Get[coordinationv1.Lease](ctx, w.kube, metav1.NamespaceSystem, component)
			now := time.Now()
			switch {
			case lease == nil || lease.Spec.RenewTime == nil: // a hidden Lease proves nothing
				s = sighting{since: now}
			case !lease.Spec.RenewTime.Time.Equal(s.renewed):
				s = sighting{renewed: lease.Spec.RenewTime.Time, since: now}
			}
			s.read = now
			sightings[component] = s
		}
		return s.read.Sub(s.since) >= 5*time.Second
	}
}

// Logs returns the end of each controller's log, by pod.
func (w *Watcher) Logs(ctx context.Context, state State) map[string][]string {
	releases, _ := widest[helmv2.HelmRelease](ctx, w, helmv2.HelmReleaseKind).Items()
	w.secrets.Releases(ctx, releases) // a log also has the earlier errors of a release that is ready now

	logs := map[string][]string{}
	for _, pod := range state.Pods {
		if kube.Named(state.Deployments, pod.Labels["app"]) == nil {
			continue
		}
		// A service mesh may put its own container first.
		i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "manager" })
		var err error
		if logs[pod.Name], err = w.kube.Log(ctx, pod, pod.Spec.Containers[max(i, 0)].Name, false, 500); err != nil {
			logs[pod.Name] = []string{"the log could not be read: " + err.Error()}
		}
	}
	return logs
}

// Sync names a source and the Kustomization that applies it.
type Sync struct {
	SourceKind    string
	Source        types.NamespacedName
	Kustomization types.NamespacedName
}

// SyncOf returns the pair that a Kustomization is part of.
func SyncOf(k *kustomizev1.Kustomization) Sync {
	return Sync{k.Spec.SourceRef.Kind, kube.SourceKey(k), types.NamespacedName{Namespace: k.Namespace, Name: k.Name}}
}

// Permissions returns what the waits on a root Kustomization need. Pods, events and logs only improve a diagnosis.
// The patches name their objects, so that a Role can be limited to those two.
func Permissions(root *kustomizev1.Kustomization) []kube.Permission {
	sources := cluster.FluxResource(root.Spec.SourceRef.Kind)
	source, group := kube.SourceKey(root), kustomizev1.GroupVersion.Group
	onSource := kube.Permissions(sources.Group, sources.Resource, source.Namespace, "list", "watch", "patch")
	onRoot := kube.Permissions(group, "kustomizations", root.Namespace, "list", "watch", "patch")
	onSource[2].Name, onRoot[2].Name = source.Name, root.Name
	return append(onSource, onRoot...)
}

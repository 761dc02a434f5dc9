package preflight

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func TestClusterChecks(t *testing.T) {
	const deployment = "Deployment/flux-system/source-controller"
	const deleted = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [example.com/hold]}"
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "x", errors.New("user cannot list"))
	reject := func(name string, err error) func(*world) { return func(w *world) { w.Rejections[name] = err } }
	scheduler := func(silent time.Duration) func(*world) {
		return func(w *world) {
			leader := state.Leader{Silent: silent, Duration: 15 * time.Second}
			w.State.Cluster.ControlPlane = map[string]state.Leader{"kube-scheduler": leader}
		}
	}
	table(t, install, map[string]row{
		"a first install": {},
		"a second run":    {installed: minimal},
		"no kubeconfig": {
			change: func(w *world) { w.State.Cluster = state.Cluster{Err: errors.New("no kubeconfig was found")} },
			want:   "fail cluster.reachable KUBECONFIG",
		},
		"no network": {
			change: func(w *world) { w.State.Cluster.Err = &net.OpError{Op: "dial", Err: errOffline} },
			want:   "fail cluster.reachable cannot be reached",
		},
		"no permission to read": {
			change: func(w *world) { w.State.Install.Err = forbidden },
			want:   "fail cluster.reachable not allowed to read",
		},
		"one failed read": {
			change: func(w *world) { w.State.Cluster.Domain.Err = errOffline },
			want:   "fail cluster.reachable refused",
		},
		"one forbidden read": {change: func(w *world) { w.State.Cluster.Domain.Err = forbidden }},
		"an unreadable Git Secret": {
			installed: minimal, change: func(w *world) { w.ReadErrors["Secret/flux-system/flux-system"] = errOffline },
			want: "fail cluster.reachable refused",
		},
		"an old Kubernetes": {
			change: func(w *world) { w.State.Cluster.Version = "v1.30.1" },
			want:   "warn cluster.version v1.33.0 or later",
		},
		"an unsupported patch release": {
			change: func(w *world) { w.State.Cluster.Version = "v1.34.0" },
			want:   "warn cluster.version v1.34.1 or later",
		},
		"an untested Kubernetes": {
			change: func(w *world) { w.State.Cluster.Version = "v1.50.0" },
			want:   "warn cluster.version tested on",
		},
		"a missing permission": {
			change: func(w *world) { w.Denied = []string{"deployments"} },
			want:   "fail cluster.rights create, patch deployments.apps",
		},
		"a permission that this run does not need": {
			installed: minimal,
			change:    func(w *world) { w.Denied = []string{"leases"} },
		},
		"a role that may not be granted": {
			change: reject(deployment, forbidden),
			want:   "fail cluster.rights cannot list",
		},
		"a dead scheduler": {
			change: scheduler(time.Minute),
			want:   "fail cluster.control-plane kube-scheduler",
		},
		"a live scheduler": {change: scheduler(time.Second)},
		"a Lease from before leader election was turned off": {
			change: scheduler(90 * 24 * time.Hour),
			want:   "warn cluster.control-plane without leader election",
		},
		"a policy": {
			change: reject(deployment, errors.New("admission webhook says no")), want: "fail cluster.admission says no",
		},
		"a policy on pods": {
			installed: minimal,
			config:    "logLevel: debug",
			want:      "fail cluster.admission Pod/flux-system/source-controller",
			change:    reject("Pod/flux-system/source-controller", errors.New("violates PodSecurity")),
		},
		"a namespace that is being deleted": {
			installed: minimal,
			change:    patch("Namespace/flux-system", "", deleted),
			want:      "fail cluster.terminating namespace",
		},
		"a CRD that is being deleted": {
			installed: minimal, want: "fail cluster.terminating buckets",
			change: patch("CustomResourceDefinition/buckets.source.toolkit.fluxcd.io", "", deleted),
		},
		"OpenShift": {
			change: func(w *world) { w.State.Cluster.Platform.Value = config.OpenShift },
			want:   "pass cluster.platform openshift",
		},
		"another domain": {
			change: func(w *world) { w.State.Cluster.Domain.Value = "corp" },
			want:   "pass cluster.platform corp",
		},
	})
}

func TestCapacityChecks(t *testing.T) {
	node := func(cpu, memory string, taints ...corev1.Taint) func(*world) {
		return func(w *world) { w.Node(cpu, memory, taints...) }
	}
	quota := func(spec string) func(*world) {
		return apply(fixture.Manifest("v1", "ResourceQuota", "flux-system/team", "spec: "+spec))
	}
	limits := func(item string) func(*world) {
		return apply(fixture.Manifest("v1", "LimitRange", "flux-system/team", "spec: {limits: ["+item+"]}"))
	}
	fastClass := func(w *world) {
		w.State.Cluster.StorageClasses.Value = []*storagev1.StorageClass{{ObjectMeta: metav1.ObjectMeta{Name: "fast"}}}
	}
	table(t, install, map[string]row{
		"too little CPU":  {change: node("150m", "1Gi"), want: "fail capacity.fit --size small"},
		"just enough CPU": {change: node("200m", "1Gi")},
		"a taint": {
			change: node("4", "8Gi", corev1.Taint{Key: "db", Effect: corev1.TaintEffectNoSchedule}),
			want:   "fail capacity.fit --toleration-keys db",
		},
		"an autoscaler": {
			change: both(
				node("150m", "1Gi"),
				func(w *world) { w.State.Cluster.Autoscaler = "karpenter" },
			),
			want: "warn capacity.fit karpenter",
		},
		"an autoscaler that is not recognised": {
			change: node("150m", "1Gi"), want: "fail capacity.fit --allow capacity.fit",
		},
		"unreadable nodes": {
			change: func(w *world) { w.State.Cluster.Capacity.Err = errOffline },
			want:   "unknown capacity.fit",
		},
		"a full node": {
			change: func(w *world) {
				pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n1", Containers: make([]corev1.Container, 1)}}
				pod.Name, pod.Spec.Containers[0].Resources.Requests = "shop", corev1.ResourceList{
					"cpu": resource.MustParse("4"),
				}
				w.State.Cluster.Capacity.Value.AddPod(pod)
			},
			want: "fail capacity.eviction shop",
		},
		"a small quota": {
			change: quota("{hard: {limits.cpu: 1500m}}"),
			want:   "fail capacity.quota would be 2",
		},
		"a quota with room":      {change: quota("{hard: {limits.cpu: 2, pods: 2}}")},
		"a quota for other pods": {change: quota("{hard: {pods: 0}, scopes: [BestEffort]}")},
		"a low maximum": {
			change: limits("{type: Container, max: {memory: 512Mi}}"),
			want:   "fail capacity.limits above the maximum",
		},
		"a high minimum": {
			change: limits("{type: Pod, min: {cpu: 200m}}"),
			want:   "fail capacity.limits below the minimum",
		},
		"a LimitRange that fits": {change: limits("{type: Container, max: {memory: 1Gi}}")},
		"size large on a small node": {
			change: node("4", "1Gi"),
			config: "size: large",
			want:   "fail capacity.limits 2Gi",
		},
		"no default StorageClass": {
			change: fastClass,
			config: "storage: {size: 1Gi}",
			want:   "fail capacity.storage one of: fast",
		},
		"an unknown StorageClass": {
			config: "storage: {size: 1Gi, class: fast}",
			want:   "fail capacity.storage provisioner",
		},
		"a known StorageClass": {change: fastClass, config: "storage: {size: 1Gi, class: fast}"},
	})
}

func TestFluxChecks(t *testing.T) {
	const buckets = "CustomResourceDefinition/buckets.source.toolkit.fluxcd.io"
	const components = fixture.Folder + "gotk-components.yaml"
	editByHand := func(w *world) { w.Commit(files{components: strings.Replace(w.File(components), "1Gi", "3Gi", 1)}) }
	table(t, install, map[string]row{
		"no release": {
			change: func(w *world) { w.ReadErrors["release"] = errOffline },
			want:   "fail flux.release --manifests",
		},
		"Flux 0.x":              {config: "version: 0.41.2", want: "fail flux.version oldest"},
		"a Flux out of support": {config: "version: 2.6.4", want: "warn flux.version out of support"},
		"the oldest in support": {config: "version: 2.7.0"},
		"a newer Flux": {
			config: "version: 2.10.0",
			change: func(w *world) { w.State.Cluster.Version = "v1.35.0" },
			want:   "warn flux.version newer",
		},
		"a downgrade": {installed: minimal, config: "version: 2.8.0", want: "fail flux.downgrade config.yaml:1"},
		"an added watcher": {
			config: "componentsExtra: [image-automation-controller]",
			want:   "pass flux.profile image-reflector",
		},
		"another manager": {
			installed: minimal,
			want:      "fail flux.foreign Helm",
			change: patch(
				buckets,
				"",
				"metadata: {labels: {app.kubernetes.io/managed-by: Helm, kustomize.toolkit.fluxcd.io/name: null}}",
			),
		},
		"a Flux from another folder": {
			change: commit(
				files{
					path + "/flux.yaml": fixture.Manifest("apps/v1", "Deployment", "gitops/kustomize-controller", ""),
				},
			),
			want: "fail flux.duplicate flux.yaml",
		},
		"one in the same namespace": {
			change: commit(files{
				path + "/flux.yaml": fixture.Manifest("apps/v1", "Deployment", "flux-system/kustomize-controller", ""),
			}),
			want: "fail flux.duplicate flux.yaml",
		},
		"a manual edit that is overwritten": {
			installed: minimal,
			change:    editByHand,
			config:    "logLevel: debug",
			want:      "fail flux.hand-edits 3Gi",
		},
		"a manual edit that stays": {installed: minimal, change: editByHand},
		"a shard in use": {
			installed: minimal + "shards: [a]", config: minimal, want: "fail flux.shard-in-use tenant",
			change: apply(fixture.Child("flux-system/tenant, labels: {sharding.fluxcd.io/key: a}", "apps")),
		},
		"a dropped controller in use": {
			installed: "profile: standard",
			config:    minimal,
			change:    apply(fixture.HelmRelease("web")),
			want:      "fail crd.in-use web",
		},
		"the same, allowed": {
			installed: "profile: standard",
			config:    minimal + "allow: crd.in-use",
			change:    apply(fixture.HelmRelease("web")),
			want:      "warn crd.in-use web",
		},
		"a CRD that a patch deletes": {
			config: "patches: [{target: {name: buckets.*}, patch: '{apiVersion: v1, kind: A, metadata: {name: a}, $patch: delete}'}]",
			want:   "fail crd.present buckets",
		},
		"a CRD that is put back": {installed: minimal, change: remove(buckets), want: "pass crd.present buckets"},
		"a newer stored version": {
			installed: minimal, want: "fail crd.stored-versions downgrade",
			change: patch(buckets, "", "spec: {versions: [{name: v1, served: true}, {name: v2, storage: true}]}"),
		},
	})
}

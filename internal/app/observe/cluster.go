package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func (o *Observer) connect(ctx context.Context, access cluster.Access) bool {
	c := &o.State.Cluster
	api, err := cluster.Connect(access)
	if err != nil {
		c.Err = err
		return false
	}
	server, err := api.Ping(ctx)
	*c = state.Cluster{Err: err, Context: api.Context, Address: api.Server, Version: server.Version, Time: server.Time}
	if err == nil {
		o.Clients.Kube = api
	}
	return err == nil
}

// list reads the objects of a resource. An empty namespace means all.
func list[T any](ctx context.Context, api *cluster.Client, resource, namespace, labels string) state.Observed[[]*T] {
	plural, group, _ := strings.Cut(resource, ".")
	selection := cluster.Selection{Resource: cluster.Resource(group, plural), Namespace: namespace, Labels: labels}
	return state.Of(cluster.List[T](ctx, api, selection))
}

func readCluster(ctx context.Context, api *cluster.Client, namespace string, c *state.Cluster) {
	var manager, scheduler state.Leader
	parallel(
		func() { c.Capacity.Value, c.Autoscaler, c.Capacity.Err = capacity(ctx, api) },
		func() { c.Platform = state.Of(platform(ctx, api)) },
		func() { c.Domain = state.Of(domain(ctx, api)) },
		func() { readFluxKinds(ctx, api, c) },
		func() { c.Parts = state.Of(parts(ctx, api, namespace)) },
		func() { c.Namespace = state.Of(cluster.Get[corev1.Namespace](ctx, api, "", namespace)) },
		func() { c.Quotas = list[corev1.ResourceQuota](ctx, api, "resourcequotas", namespace, "") },
		func() { c.LimitRanges = list[corev1.LimitRange](ctx, api, "limitranges", namespace, "") },
		func() {
			c.StorageClasses = list[storagev1.StorageClass](ctx, api, "storageclasses.storage.k8s.io", "", "")
		},
		func() {
			c.Priorities = list[schedulingv1.PriorityClass](ctx, api, "priorityclasses.scheduling.k8s.io", "", "")
		},
		func() { c.Runtimes = list[nodev1.RuntimeClass](ctx, api, "runtimeclasses.node.k8s.io", "", "") },
		func() { c.Controllers = list[appsv1.Deployment](ctx, api, "deployments.apps", "", kube.PartOfFlux) },
		func() { manager = readLeader(ctx, api, "kube-controller-manager", c.Time) },
		func() { scheduler = readLeader(ctx, api, "kube-scheduler", c.Time) },
		func() {
			system, err := cluster.Get[corev1.Namespace](ctx, api, "", metav1.NamespaceSystem)
			c.ID = state.Of(string(cmp.Or(system, &corev1.Namespace{}).UID), err)
		},
	)
	c.ControlPlane = map[string]state.Leader{"kube-controller-manager": manager, "kube-scheduler": scheduler}
}

// readFluxKinds asks for each CRD by name: a Helm chart or a cloud add-on may not label them.
func readFluxKinds(ctx context.Context, api *cluster.Client, c *state.Cluster) {
	kinds := flux.Kinds()
	crds := make([]*apiextensionsv1.CustomResourceDefinition, len(kinds))
	objects := make([][]*unstructured.Unstructured, len(kinds))
	listErrs := make([]error, len(kinds))
	c.CRDs.Err = kube.ForEach(kinds, func(i int, kind flux.Kind) (err error) {
		crds[i], err = cluster.Get[apiextensionsv1.CustomResourceDefinition](ctx, api, "", kind.CRD())
		if crds[i] != nil {
			objects[i], listErrs[i] = cluster.List[unstructured.Unstructured](ctx, api, cluster.Instances(crds[i]))
		}
		return err
	})
	c.CRDs.Value = slices.DeleteFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd == nil
	})
	c.Objects = state.Of(slices.Concat(objects...), cmp.Or(c.CRDs.Err, cmp.Or(listErrs...)))
}

// parts lists the objects that Flux's manifests put in a cluster, by their labels.
func parts(ctx context.Context, api *cluster.Client, namespace string) ([]*unstructured.Unstructured, error) {
	instance := kube.PartOfFlux + ",app.kubernetes.io/instance=" + namespace
	type query struct{ resource, namespace, labels string }
	queries := []query{
		{"deployments.apps", namespace, kube.PartOfFlux},
		{"services", namespace, kube.PartOfFlux},
		{"serviceaccounts", namespace, kube.PartOfFlux},
		{"resourcequotas", namespace, kube.PartOfFlux},
		{"persistentvolumeclaims", namespace, instance},
		{"networkpolicies.networking.k8s.io", namespace, kube.PartOfFlux},
		{"clusterroles.rbac.authorization.k8s.io", "", instance},
		{"clusterrolebindings.rbac.authorization.k8s.io", "", instance},
		{"customresourcedefinitions.apiextensions.k8s.io", "", instance},
	}
	lists := make([][]*unstructured.Unstructured, len(queries))
	err := kube.ForEach(queries, func(i int, q query) error {
		found := list[unstructured.Unstructured](ctx, api, q.resource, q.namespace, q.labels)
		lists[i] = found.Value
		return found.Err
	})
	return slices.Concat(lists...), err
}

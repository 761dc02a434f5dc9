package facts

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/placement"
)

// Cluster is what is known of the cluster as a whole.
type Cluster struct {
	// Err is why the cluster was not reached. All else is then empty.
	Err     error
	Context string
	Server  cluster.Server
	// ID is the UID of kube-system, which lasts as long as the cluster.
	ID Fact[string]

	Capacity   Fact[*placement.Cluster]
	Priorities []*schedulingv1.PriorityClass
	Runtimes   []*nodev1.RuntimeClass
	// Autoscaler names what may add a node; empty if nothing was seen.
	Autoscaler string
	// Domain and Platform are empty unless they were seen.
	Domain         string
	Platform       config.Platform
	StorageClasses Fact[[]*storagev1.StorageClass]
	ControlPlane   map[string]Fact[*coordinationv1.Lease]

	Namespace   Fact[*corev1.Namespace]
	Quotas      Fact[[]*corev1.ResourceQuota]
	LimitRanges Fact[[]*corev1.LimitRange]

	// Controllers are Flux's Deployments in every namespace.
	Controllers []*appsv1.Deployment
	// Parts are the objects of this install's manifests. Beside an error, it holds those that could be read.
	Parts Fact[[]*unstructured.Unstructured]
	CRDs  Fact[[]*apiextensionsv1.CustomResourceDefinition]
	// Objects are all objects of Flux's kinds.
	Objects Fact[[]*unstructured.Unstructured]
}

// CRD returns the installed definition of one of Flux's kinds, or nil.
func (c *Cluster) CRD(name string) *apiextensionsv1.CustomResourceDefinition {
	i := slices.IndexFunc(c.CRDs.Value, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Name == name })
	if i < 0 {
		return nil
	}
	return c.CRDs.Value[i]
}

func (f *Facts) connect(ctx context.Context, access cluster.Access) bool {
	c, err := cluster.Connect(access)
	if err == nil {
		f.Cluster.Context = c.Context
		f.Cluster.Server, err = c.Ping(ctx)
	}
	if f.Cluster.Err = err; err == nil {
		f.Kube = c
	}
	return err == nil
}

func (c *Cluster) read(ctx context.Context, kube *cluster.Client, namespace string) {
	in := func(group, resource string) cluster.Selection {
		return cluster.Selection{Resource: cluster.Resource(group, resource), Namespace: namespace}
	}
	var isOpenShift, isFargate bool
	var manager, scheduler Fact[*coordinationv1.Lease]
	parallel(
		func() {
			c.Capacity.Value, c.Autoscaler, c.Capacity.Err = Capacity(ctx, kube)
			isFargate = c.Autoscaler == fargate && onlyFargate(ctx, kube)
		},
		func() { isOpenShift = openShift(ctx, kube) },
		func() { c.Domain = domain(ctx, kube) },
		func() {
			classes := cluster.Selection{Resource: cluster.Resource("storage.k8s.io", "storageclasses")}
			c.StorageClasses = fact(cluster.List[storagev1.StorageClass](ctx, kube, classes))
		},
		func() { c.readFlux(ctx, kube) },
		func() { c.Parts = fact(Parts(ctx, kube, namespace)) },
		func() { c.Namespace = fact(cluster.Get[corev1.Namespace](ctx, kube, "", namespace)) },
		func() { c.Quotas = fact(cluster.List[corev1.ResourceQuota](ctx, kube, in("", "resourcequotas"))) },
		func() { c.LimitRanges = fact(cluster.List[corev1.LimitRange](ctx, kube, in("", "limitranges"))) },
		func() {
			system, err := cluster.Get[corev1.Namespace](ctx, kube, "", metav1.NamespaceSystem)
			c.ID = fact(string(cmp.Or(system, &corev1.Namespace{}).UID), err)
		},
		func() { // without these three, the checks that they sharpen go by the defaults
			classes := cluster.Selection{Resource: cluster.Resource("scheduling.k8s.io", "priorityclasses")}
			c.Priorities, _ = cluster.List[schedulingv1.PriorityClass](ctx, kube, classes)
		},
		func() {
			c.Runtimes, _ = cluster.List[nodev1.RuntimeClass](ctx, kube, cluster.Selection{Resource: cluster.Resource("node.k8s.io", "runtimeclasses")})
		},
		func() {
			everywhere := cluster.Selection{Resource: cluster.Resource("apps", "deployments"), Labels: cluster.PartOfFlux}
			c.Controllers, _ = cluster.List[appsv1.Deployment](ctx, kube, everywhere)
		},
		func() {
			manager = fact(cluster.Get[coordinationv1.Lease](ctx, kube, metav1.NamespaceSystem, "kube-controller-manager"))
		},
		func() {
			scheduler = fact(cluster.Get[coordinationv1.Lease](ctx, kube, metav1.NamespaceSystem, "kube-scheduler"))
		},
	)
	c.ControlPlane = map[string]Fact[*coordinationv1.Lease]{"kube-controller-manager": manager, "kube-scheduler": scheduler}
	if isOpenShift {
		c.Platform = config.OpenShift
	} else if isFargate {
		c.Platform = config.Fargate
	}
}

// readFlux asks for each CRD by name: a Helm chart or a cloud add-on may not label them.
func (c *Cluster) readFlux(ctx context.Context, kube *cluster.Client) {
	kinds := flux.Kinds()
	crds := make([]*apiextensionsv1.CustomResourceDefinition, len(kinds))
	objects := make([][]*unstructured.Unstructured, len(kinds))
	listErrs := make([]error, len(kinds))
	c.CRDs.Err = cluster.ForEach(kinds, func(i int, kind flux.Kind) (err error) {
		if crds[i], err = cluster.Get[apiextensionsv1.CustomResourceDefinition](ctx, kube, "", kind.CRD()); crds[i] != nil {
			objects[i], listErrs[i] = cluster.List[unstructured.Unstructured](ctx, kube, cluster.Instances(crds[i]))
		}
		return err
	})
	c.CRDs.Value = slices.DeleteFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd == nil })
	c.Objects = fact(slices.Concat(objects...), cmp.Or(c.CRDs.Err, cmp.Or(listErrs...)))
}

// Parts lists the objects that Flux's manifests put in a cluster, by their labels.
func Parts(ctx context.Context, kube *cluster.Client, namespace string) ([]*unstructured.Unstructured, error) {
	const rbac = "rbac.authorization.k8s.io"
	labels := cluster.PartOfFlux + ",app.kubernetes.io/instance=" + namespace
	selections := []cluster.Selection{
		{Resource: cluster.Resource("apps", "deployments"), Namespace: namespace, Labels: cluster.PartOfFlux},
		{Resource: cluster.Resource("", "services"), Namespace: namespace, Labels: cluster.PartOfFlux},
		{Resource: cluster.Resource("", "serviceaccounts"), Namespace: namespace, Labels: cluster.PartOfFlux},
		{Resource: cluster.Resource("", "resourcequotas"), Namespace: namespace, Labels: cluster.PartOfFlux},
		{Resource: cluster.Resource("", "persistentvolumeclaims"), Namespace: namespace, Labels: labels},
		{Resource: cluster.Resource("networking.k8s.io", "networkpolicies"), Namespace: namespace, Labels: cluster.PartOfFlux},
		{Resource: cluster.Resource(rbac, "clusterroles"), Labels: labels},
		{Resource: cluster.Resource(rbac, "clusterrolebindings"), Labels: labels},
		cluster.CRDs(labels),
	}
	lists := make([][]*unstructured.Unstructured, len(selections))
	err := cluster.ForEach(selections, func(i int, s cluster.Selection) (err error) {
		lists[i], err = cluster.List[unstructured.Unstructured](ctx, kube, s)
		return err
	})
	return slices.Concat(lists...), err
}

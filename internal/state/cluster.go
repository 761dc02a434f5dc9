package state

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
)

// Cluster is what is known about the cluster as a whole.
type Cluster struct {
	// Err is why the cluster was not reached. Everything else but Context is then empty.
	Err error
	// Context is the kubeconfig's name for the cluster. Without a kubeconfig it is the same as Address.
	Context, Address string
	Version          string
	// Time is by the server's clock, against which Leases can be judged.
	Time time.Time
	// ID is the UID of kube-system, which lasts as long as the cluster.
	ID Observed[string]

	Capacity   Observed[*placement.Cluster]
	Priorities Observed[[]*schedulingv1.PriorityClass]
	Runtimes   Observed[[]*nodev1.RuntimeClass]
	// Autoscaler names what may add a node; empty if nothing was seen.
	Autoscaler string
	// Domain and Platform are empty unless they were seen.
	Domain         Observed[string]
	Platform       Observed[config.Platform]
	StorageClasses Observed[[]*storagev1.StorageClass]
	ControlPlane   map[string]Leader

	Namespace   Observed[*corev1.Namespace]
	Quotas      Observed[[]*corev1.ResourceQuota]
	LimitRanges Observed[[]*corev1.LimitRange]

	// Controllers are Flux's Deployments in every namespace.
	Controllers Observed[[]*appsv1.Deployment]
	// Parts are the objects of this install's manifests. Beside an error, it contains those that could be read.
	Parts Observed[[]*unstructured.Unstructured]
	CRDs  Observed[[]*apiextensionsv1.CustomResourceDefinition]
	// Objects are all objects of Flux's kinds.
	Objects Observed[[]*unstructured.Unstructured]
}

// Leader is what the Lease of a part of the control plane shows. It is zero if no Lease was found.
type Leader struct {
	// Silent is the time since the Lease was renewed, and Duration is how long a renewal is valid.
	Silent, Duration time.Duration
}

// LeaderOf reads a Lease, which may be nil.
func LeaderOf(lease *coordinationv1.Lease, now time.Time) Leader {
	if lease == nil || lease.Spec.RenewTime == nil || lease.Spec.LeaseDurationSeconds == nil {
		return Leader{}
	}
	return Leader{now.Sub(lease.Spec.RenewTime.Time), time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second}
}

// Known reports whether there is a Lease to judge by.
func (l Leader) Known() bool { return l.Duration > 0 }

// Alive reports whether the Lease is current. A successor needs a few seconds to take over an expired one.
func (l Leader) Alive() bool { return l.Known() && l.Silent <= l.Duration+5*time.Second }

// CRD returns the installed definition of one of Flux's kinds, or nil.
func (c *Cluster) CRD(name string) *apiextensionsv1.CustomResourceDefinition {
	return kube.Named(c.CRDs.Value, name)
}

// FailedReads returns the errors of the reads that a plan depends on. It leaves out those that RBAC refused:
// a user with few permissions gets the same answer in every run, and the checks say what they could not see.
func (c *Cluster) FailedReads() []error {
	errs := []error{
		c.ID.Err, c.Priorities.Err, c.Runtimes.Err, c.Domain.Err, c.Platform.Err,
		c.Namespace.Err, c.Controllers.Err, c.Parts.Err, c.Objects.Err,
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil || apierrors.IsForbidden(err) })
}

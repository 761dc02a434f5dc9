package observe

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// readLeader reads the Lease of a part of the control plane. Now is the server's time.
func readLeader(ctx context.Context, api *cluster.Client, name string, now time.Time) state.Leader {
	read := func(ctx context.Context, namespace string) state.Leader {
		lease, _ := cluster.Get[coordinationv1.Lease](ctx, api, namespace, name) // a Lease may be hidden
		return state.LeaderOf(lease, now)
	}
	namespace := metav1.NamespaceSystem
	leader := read(ctx, namespace)
	if leader.Alive() {
		return leader
	}
	// OpenShift's scheduler has its own namespace. The Lease in kube-system is left from the cluster's bootstrap.
	if moved := read(ctx, "openshift-"+name); moved.Known() {
		namespace, leader = "openshift-"+name, moved
	}
	if !leader.Known() || leader.Alive() {
		return leader
	}
	// The two times come from different clocks, so only a Lease that does not change has really expired.
	// A leader renews within a fifth of the duration: every 2 s of 15 s, and on OpenShift every 26 s of 137 s.
	patience := min(leader.Duration/5, 30*time.Second)
	err := wait.PollUntilContextTimeout(ctx, patience/10, patience, false, func(ctx context.Context) (bool, error) {
		again := read(ctx, namespace)
		return again.Known() && again.Silent != leader.Silent, nil
	})
	if err == nil {
		leader.Silent = 0
	}
	return leader
}

package observe

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

var errNoNode = errors.New("no node is ready")

// AwaitCluster waits until a cluster that was just made answers and has a node
// that is Ready and past its start-up taints. It returns what was last wrong.
// It has to poll: there is nothing to watch until the API server is up.
func AwaitCluster(ctx context.Context, access cluster.Access, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		api, err := cluster.Connect(access)
		if err == nil {
			_, err = api.Ping(ctx)
		}
		if err == nil {
			nodes := cluster.Selection{Resource: cluster.Resource("", "nodes")}
			anyStarted := func(nodes []*corev1.Node) bool { return slices.ContainsFunc(nodes, started) }
			if err := cluster.Until(ctx, api, nodes, anyStarted); err != nil {
				return errors.Join(errNoNode, err)
			}
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

func started(node *corev1.Node) bool {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	// A control-plane node is Ready first, and takes no pod of ours.
	return ready && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return state.StartupTaint(t) || t.Key == "node-role.kubernetes.io/control-plane"
	})
}

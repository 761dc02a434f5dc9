package observe

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

var errNoNode = errors.New("no node is ready")

// AwaitCluster waits until a cluster that was just made answers and can start a pod. It returns what was last wrong.
// Tolerated are the keys of the taints that Flux's pods tolerate.
// It has to poll: there is nothing to watch until the API server is up.
func AwaitCluster(ctx context.Context, access cluster.Access, patience time.Duration, tolerated ...string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		api, err := cluster.Connect(access)
		if err == nil {
			_, err = api.Ping(ctx)
		}
		if err == nil {
			return awaitNode(ctx, api, tolerated)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

func awaitNode(ctx context.Context, api *cluster.Client, tolerated []string) error {
	autoscaled := sync.OnceValue(func() bool {
		_, autoscaler, _ := capacity(ctx, api) // the checks report a read that fails
		return autoscaler != ""
	})
	selection := cluster.Selection{Resource: cluster.Resource("", "nodes")}
	err := cluster.Until(ctx, api, selection, func(nodes []*corev1.Node) bool {
		return canStartPod(nodes, tolerated, autoscaled)
	})
	if err != nil {
		return errors.Join(errNoNode, err)
	}
	return nil
}

// canStartPod reports whether a node accepts pods, or whether none is starting and a pod would make one start.
func canStartPod(nodes []*corev1.Node, tolerated []string, autoscaled func() bool) bool {
	// A control-plane node is Ready before the workers are.
	reserved := func(t corev1.Taint) bool {
		return t.Key == "node-role.kubernetes.io/control-plane" && t.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.Contains(tolerated, t.Key)
	}
	open := func(node *corev1.Node) bool {
		return !starting(node) && !slices.ContainsFunc(node.Spec.Taints, reserved)
	}
	return slices.ContainsFunc(nodes, open) || !slices.ContainsFunc(nodes, starting) && autoscaled()
}

func starting(node *corev1.Node) bool {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return !ready || slices.ContainsFunc(node.Spec.Taints, state.StartupTaint)
}

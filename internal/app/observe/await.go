package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
)

var errNoNode = errors.New("no node is ready")

// AwaitCluster waits until a cluster that was just made answers and can start a pod. It returns what was last wrong.
// It has to poll: there is nothing to watch until the API server is up.
func AwaitCluster(ctx context.Context, access cluster.Access, cfg *config.Config) error {
	ctx, cancel := context.WithTimeout(ctx, cfg.WaitForCluster)
	defer cancel()
	for {
		api, err := cluster.Connect(access)
		if err == nil {
			_, err = api.Ping(ctx)
		}
		if err == nil {
			return awaitNode(ctx, api, cfg)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

func awaitNode(ctx context.Context, api *cluster.Client, cfg *config.Config) error {
	tolerated := slices.Clone(cfg.TolerationKeys)
	for _, toleration := range cmp.Or(cfg.Nodes, &config.Nodes{}).Tolerations {
		tolerated = append(tolerated, toleration.Key)
	}
	autoscaled := sync.OnceValue(func() bool {
		_, autoscaler, _ := capacity(ctx, api) // the checks report a read that fails
		return autoscaler != ""
	})
	selection := cluster.Selection{Resource: cluster.Resource("", "nodes")}
	err := cluster.Until(ctx, api, selection, func(nodes []*corev1.Node) bool {
		// A prerequisite may be the network plugin, without which no node becomes Ready.
		lacksNetwork := func(node *corev1.Node) bool {
			return placement.MissingNetwork(node) != "" && !reserved(node, tolerated)
		}
		return canStartPod(nodes, tolerated, autoscaled) ||
			cfg.Prerequisites != nil && slices.ContainsFunc(nodes, lacksNetwork)
	})
	if err != nil {
		return errors.Join(errNoNode, err)
	}
	return nil
}

// canStartPod reports whether a node accepts pods, or whether none is starting and a pod would make one start.
func canStartPod(nodes []*corev1.Node, tolerated []string, autoscaled func() bool) bool {
	open := func(node *corev1.Node) bool { return !starting(node) && !reserved(node, tolerated) }
	return slices.ContainsFunc(nodes, open) || !slices.ContainsFunc(nodes, starting) && autoscaled()
}

// reserved reports whether a node is for the control plane only. Such a node is there before the workers are.
func reserved(node *corev1.Node, tolerated []string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == "node-role.kubernetes.io/control-plane" && t.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.Contains(tolerated, t.Key)
	})
}

func starting(node *corev1.Node) bool {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return !ready || slices.ContainsFunc(node.Spec.Taints, placement.StartupTaint)
}

package observe

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhenANewClusterCanStartAPod(t *testing.T) {
	const role = "node-role.kubernetes.io/control-plane"
	node := func(ready corev1.ConditionStatus, taints ...string) *corev1.Node {
		n := &corev1.Node{}
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
		for _, key := range taints {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
		return n
	}
	type nodes = []*corev1.Node
	controlPlane := node(corev1.ConditionTrue, role)
	for name, row := range map[string]struct {
		nodes            nodes
		tolerated        []string
		autoscaled, want bool
	}{
		"no node":                         {},
		"no node, and an autoscaler":      {autoscaled: true, want: true},
		"a worker":                        {nodes: nodes{controlPlane, node(corev1.ConditionTrue)}, want: true},
		"a worker with a start-up taint":  {nodes: nodes{node(corev1.ConditionTrue, corev1.TaintNodeNotReady)}},
		"an autoscaled node is starting":  {nodes: nodes{node(corev1.ConditionFalse)}, autoscaled: true},
		"only a control plane":            {nodes: nodes{controlPlane}},
		"a tolerated control plane":       {nodes: nodes{controlPlane}, tolerated: []string{role}, want: true},
		"a control plane that adds nodes": {nodes: nodes{controlPlane}, autoscaled: true, want: true},
	} {
		if got := canStartPod(row.nodes, row.tolerated, func() bool { return row.autoscaled }); got != row.want {
			t.Errorf("%s: got %t, want %t", name, got, row.want)
		}
	}
}

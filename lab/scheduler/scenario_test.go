package scheduler_test

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

const (
	critical = "system-cluster-critical"
	// caseLabel is on every node and pod, so that a straggler of one case cannot land in the next.
	caseLabel = "case"
	// oldLabel marks the pods that a rollout replaces.
	oldLabel = "old"
)

// classes are the priority and runtime classes that scenarios name.
const classes = `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: -10}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 2000, preemptionPolicy: Never}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: last}, value: -1000, preemptionPolicy: Never}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: sandbox, overhead: {podFixed: {cpu: 50m, memory: 32Mi}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}, automountServiceAccountToken: false}
`

// A scenario is a cluster and the Deployments to apply to it. Its seed decides all of it.
type scenario struct {
	*rand.Rand
	name      string
	nodes     []cluster.Node
	fillers   []*corev1.Pod
	installed []*appsv1.Deployment // what runs before an upgrade
	workloads []placement.Workload
}

func newScenario(seed int) *scenario {
	s := &scenario{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), name: fmt.Sprint("s", seed)}
	taken := make([]placement.Resources, 1+s.IntN(4))
	upgrade := seed%3 == 0
	for i := range 2 + s.IntN(5) {
		w := s.workload(fmt.Sprintf("%s-app%d", s.name, i))
		if upgrade && !s.oneIn(6) {
			node := s.IntN(len(taken))
			old := s.install(&w, node)
			for range *old.Spec.Replicas {
				add(&taken[node], &old.Spec.Template.Spec)
			}
		}
		s.workloads = append(s.workloads, w)
	}
	// Taking turns keeps even a short run balanced between the outcomes.
	slack := []int{16, 2, 24, 3, 7}[seed%5]
	for i := range taken {
		s.addNode(i, taken[i], slack)
	}
	return s
}

func pick[T any](s *scenario, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *scenario) oneIn(n int) bool { return s.IntN(n) == 0 }

func (s *scenario) nodeName(i int) string { return fmt.Sprintf("%s-node%d", s.name, i) }

func add(taken *placement.Resources, spec *corev1.PodSpec) {
	r := placement.Requests(spec)
	taken.CPU, taken.Memory, taken.Pods = taken.CPU+r.CPU, taken.Memory+r.Memory, taken.Pods+1
}

// addNode sizes a node to its pods, with about slack steps of each resource to spare.
// The steps are those of the requests, so that exact fits are common.
func (s *scenario) addNode(i int, taken placement.Resources, slack int) {
	node := cluster.Node{Name: s.nodeName(i), Labels: map[string]string{caseLabel: s.name, "pool": pick(s, "a", "a", "b")}}
	for j := range s.IntN(5) {
		filler := &corev1.Pod{ObjectMeta: s.meta(fmt.Sprintf("%s-filler%d", node.Name, j)), Spec: s.podSpec()}
		filler.Spec.NodeName = node.Name
		filler.Spec.PriorityClassName = pick(s, "", "", "low", "high", critical, "system-node-critical")
		add(&taken, &filler.Spec)
		s.fillers = append(s.fillers, filler)
	}
	spare := func() int64 { return int64(slack/2 + s.IntN(slack)) }
	node.CPU = fmt.Sprintf("%dm", taken.CPU+50*spare())
	node.Memory = fmt.Sprintf("%dMi", taken.Memory>>20+48*spare())
	if s.oneIn(4) {
		node.Pods = int(max(1, taken.Pods+spare()/3))
	}
	switch s.IntN(20) {
	case 0:
		node.Unschedulable = true
	case 1:
		node.NotReady = true
	case 2:
		node.Labels[corev1.LabelOSStable] = "windows"
	case 3, 4, 5:
		effect := pick(s, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
		node.Taints = []corev1.Taint{{Key: "dedicated", Value: pick(s, "infra", "gpu"), Effect: effect}}
	}
	s.nodes = append(s.nodes, node)
}

func (s *scenario) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault, Labels: map[string]string{caseLabel: s.name}}
}

func amounts(milliCPU, memoryMiB int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memoryMiB<<20, resource.BinarySI),
	}
}

func (s *scenario) container(name string, scale int64) corev1.Container {
	c := corev1.Container{Name: name, Image: "none"}
	list := amounts(scale*pick[int64](s, 0, 50, 50, 100, 100, 150), scale*pick[int64](s, 0, 32, 64, 64, 128))
	if s.oneIn(8) {
		c.Resources.Limits = list
	} else {
		c.Resources.Requests = list
	}
	return c
}

func (s *scenario) podSpec() corev1.PodSpec {
	spec := corev1.PodSpec{Containers: []corev1.Container{s.container("main", 1)}}
	for i := range pick(s, 0, 0, 0, 0, 1, 2) {
		c := s.container(fmt.Sprint("init", i), 2)
		if s.oneIn(2) {
			c = s.container(fmt.Sprint("sidecar", i), 1)
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		spec.InitContainers = append(spec.InitContainers, c)
	}
	if s.oneIn(8) {
		spec.RuntimeClassName, spec.Overhead = new("sandbox"), amounts(50, 32)
	}
	return spec
}

func (s *scenario) workload(name string) placement.Workload {
	spec := s.podSpec()
	spec.PriorityClassName = pick(s, critical, critical, critical, "", "", "", "high", "polite")
	s.constrain(&spec)
	d := &appsv1.Deployment{ObjectMeta: s.meta(name), Spec: appsv1.DeploymentSpec{
		Replicas: new(pick[int32](s, 1, 1, 1, 1, 1, 2)),
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{caseLabel: s.name, "app": name}}, Spec: spec},
	}}
	switch s.IntN(8) {
	case 0, 1:
		d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	case 2:
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
	}
	values := map[string]int32{critical: 2_000_000_000, "high": 1000, "polite": 2000}
	return placement.Workload{Deployment: d, Priority: values[spec.PriorityClassName], Preempts: spec.PriorityClassName != "polite"}
}

func (s *scenario) constrain(spec *corev1.PodSpec) {
	spec.NodeSelector = map[string]string{caseLabel: s.name, corev1.LabelOSStable: "linux"}
	switch s.IntN(16) {
	case 0:
		spec.NodeSelector["pool"] = "a"
	case 1, 2:
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{pick(s,
			corev1.NodeSelectorRequirement{Key: "pool", Operator: corev1.NodeSelectorOpIn, Values: []string{"a", "c"}},
			corev1.NodeSelectorRequirement{Key: "pool", Operator: corev1.NodeSelectorOpExists},
			corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: []string{s.nodeName(1)}},
		)}}
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
	if s.oneIn(2) {
		spec.Tolerations = []corev1.Toleration{pick(s,
			corev1.Toleration{Key: "dedicated", Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: "dedicated", Value: "infra"},
			corev1.Toleration{Key: "dedicated", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
			corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
			corev1.Toleration{Operator: corev1.TolerationOpExists},
		)}
	}
}

// install makes w an upgrade, and returns the Deployment that runs before it.
// That one is tied to a node, so that the seed decides where its pods are.
func (s *scenario) install(w *placement.Workload, node int) *appsv1.Deployment {
	old := w.Deployment.DeepCopy()
	spec := &old.Spec.Template.Spec
	spec.NodeSelector = map[string]string{corev1.LabelHostname: s.nodeName(node)}
	spec.Affinity, spec.Tolerations = nil, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	if s.oneIn(3) {
		spec.Containers[0] = s.container("main", 1)
	}
	if w.Unchanged = s.oneIn(5); w.Unchanged {
		w.Deployment = old.DeepCopy()
	} else {
		old.Spec.Template.Labels[oldLabel] = "true"
	}
	s.installed = append(s.installed, old)
	return old
}

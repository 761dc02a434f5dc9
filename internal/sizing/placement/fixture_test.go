package placement

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const critical = 2_000_000_000

func cpu(millicores int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(millicores, resource.DecimalSI)}
}

func requesting(millicores int64) []corev1.Container {
	return []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu(millicores)}}}
}

func edited[T any](value *T, edits []func(*T)) *T {
	for _, edit := range edits {
		edit(value)
	}
	return value
}

func newNode(name string, millicores int64, edits ...func(*corev1.Node)) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}}}
	n.Status.Allocatable = cpu(millicores)
	n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return edited(n, edits)
}

func newPod(name, node string, millicores int64, priority int32, edits ...func(*corev1.Pod)) *corev1.Pod {
	return edited(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Priority: &priority, Containers: requesting(millicores)},
	}, edits)
}

func newDeployment(name string, millicores int64, priority int32, edits ...func(*Workload)) Workload {
	labels := map[string]string{"app": name}
	return *edited(&Workload{Priority: priority, Preempts: true, Deployment: &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelOSStable: "linux"}, Containers: requesting(millicores)},
			},
		},
	}}, edits)
}

func running(pods ...string) func(*Workload) { return func(w *Workload) { w.Running = pods } }

func replicas(n int32) func(*Workload) {
	return func(w *Workload) { w.Deployment.Spec.Replicas = &n }
}

func podSpec(edit func(*corev1.PodSpec)) func(*Workload) {
	return func(w *Workload) { edit(&w.Deployment.Spec.Template.Spec) }
}

func unchanged(w *Workload) { w.Unchanged = true }

func polite(w *Workload) { w.Preempts = false }

func recreate(w *Workload) { w.Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }

func onePerNode(w *Workload) {
	w.Deployment.Spec.Template.Spec.Affinity = avoiding(w.Deployment.Name, corev1.LabelHostname)
}

func avoiding(app, topology string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: topology, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
	}}}}
}

func clusterOf(nodes []*corev1.Node, pods []*corev1.Pod) *Cluster {
	c := NewCluster()
	for _, p := range pods {
		c.AddPod(p)
	}
	for _, n := range nodes {
		c.AddNode(n)
	}
	return c
}

// controllers are sized and ranked like Flux's six.
func controllers() []Workload {
	return []Workload{
		newDeployment("source", 50, critical, recreate), newDeployment("kustomize", 100, critical), newDeployment("helm", 100, critical),
		newDeployment("notification", 100, 0), newDeployment("reflector", 100, 0), newDeployment("automation", 100, 0),
	}
}

package placement

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

type (
	nodes     = []*corev1.Node
	pods      = []*corev1.Pod
	workloads = []Workload
)

type placeCase struct {
	name            string
	nodes           nodes
	pods            pods
	workloads       workloads
	leaving         []types.NamespacedName
	want            Verdict
	pending, atRisk string
}

func checkPlace(t *testing.T, cases []placeCase) {
	t.Helper()
	for _, tc := range cases {
		c, req := clusterOf(tc.nodes, tc.pods), Request{Workloads: tc.workloads, Leaving: tc.leaving}
		got := c.Place(req)
		if got.Verdict != tc.want || strings.Join(got.Pending, " ") != tc.pending || strings.Join(got.AtRisk, " ") != tc.atRisk {
			t.Errorf("%s: got %v %v %v, want %v [%s] [%s]", tc.name, got.Verdict, got.Pending, got.AtRisk, tc.want, tc.pending, tc.atRisk)
		}
		if again := c.Place(req); !reflect.DeepEqual(got, again) {
			t.Errorf("%s: a second call gave %+v", tc.name, again)
		}
	}
}

func sized(sizes ...int64) nodes {
	var all nodes
	for i, size := range sizes {
		all = append(all, newNode(fmt.Sprint("n", i), size))
	}
	return all
}

func TestFirstInstall(t *testing.T) {
	app := workloads{newDeployment("a", 100, 0)}
	strong := workloads{newDeployment("a", 100, critical)}
	checkPlace(t, []placeCase{
		{name: "a node holds the sum exactly", nodes: sized(550), workloads: controllers(), want: Fits},
		{name: "no nodes", workloads: app, want: Stuck, pending: "a"},
		{
			name: "system pods take most", nodes: sized(1000), pods: pods{newPod("dns", "n0", 750, critical)}, workloads: controllers(),
			want: Stuck, pending: "notification reflector automation",
		},
		{name: "enough in total, but on no node", nodes: sized(90, 90), workloads: app, want: Stuck, pending: "a"},
		{name: "every order works", nodes: sized(300, 300), workloads: controllers(), want: Fits},
		{name: "one order works", nodes: sized(200, 100), workloads: workloads{app[0], newDeployment("b", 200, 0)}, want: Depends},
		{
			name: "no slot", pods: pods{newPod("p", "n0", 0, 0)}, workloads: app, want: Stuck, pending: "a",
			nodes: nodes{newNode("n0", 1000, func(n *corev1.Node) { n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1") })},
		},
		{
			name: "twelve pods on eleven nodes", nodes: sized(100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110), want: Stuck, pending: "b",
			workloads: workloads{newDeployment("a", 99, 0, replicas(6)), newDeployment("b", 100, 0, replicas(6))},
		},
		{
			name: "finished and terminating pods", nodes: sized(100), workloads: app, want: Fits, pods: pods{
				newPod("done", "n0", 100, 0, func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }),
				newPod("going", "n0", 100, 0, func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }),
			},
		},
		{name: "what is not requested may be overcommitted", nodes: sized(100), pods: pods{newPod("p", "n0", 200, 0)}, workloads: workloads{newDeployment("a", 0, 0)}, want: Fits},
		{
			name: "only the lowest pods that hold CPU are at risk", nodes: sized(300), workloads: strong, want: Evicts, atRisk: "ns/batch ns/web",
			pods: pods{newPod("db", "n0", 100, 9), newPod("web", "n0", 150, 0), newPod("batch", "n0", 50, -1), newPod("idle", "n0", 0, 0)},
		},
		{name: "preemptionPolicy Never", nodes: sized(100), pods: pods{newPod("p", "n0", 100, 0)}, workloads: workloads{newDeployment("a", 100, critical, polite)}, want: Stuck, pending: "a"},
		{name: "one large victim makes room for all", nodes: sized(1000), pods: pods{newPod("p", "n0", 1000, 0)}, workloads: controllers(), want: Evicts, atRisk: "ns/p"},
		{
			name: "some preempt and others wait", nodes: sized(250), pods: pods{newPod("p", "n0", 250, 0)}, workloads: controllers(),
			want: Stuck, pending: "notification reflector automation", atRisk: "ns/p",
		},
	})
}

func TestRollout(t *testing.T) {
	old := pods{newPod("a-1", "n0", 100, 0)}
	a := func(edits ...func(*Workload)) workloads {
		return workloads{newDeployment("a", 100, 0, append(edits, running("a-1"))...)}
	}
	noSurge := func(w *Workload) {
		w.Deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: ptr.To(intstr.FromInt32(0))}
	}
	checkPlace(t, []placeCase{
		{name: "no room to surge", nodes: sized(199), pods: old, workloads: a(), want: Stuck, pending: "a"},
		{name: "room to surge", nodes: sized(200), pods: old, workloads: a(), want: Fits},
		{name: "Recreate", nodes: sized(100), pods: old, workloads: a(recreate), want: Fits},
		{name: "maxSurge 0", nodes: sized(100), pods: old, workloads: a(noSurge), want: Fits},
		{
			name: "maxSurge 0 may preempt while the old pod terminates", nodes: sized(200), pods: pods{newPod("b-1", "n0", 100, critical), newPod("p", "n0", 100, 0)},
			workloads: workloads{newDeployment("b", 100, critical, noSurge, running("b-1"))}, want: Depends, atRisk: "ns/p",
		},
		{
			name: "a second replica may preempt while the first old pod terminates", nodes: sized(400),
			pods:      pods{newPod("b-1", "n0", 100, critical), newPod("b-2", "n0", 100, critical), newPod("p", "n0", 100, 0)},
			workloads: workloads{newDeployment("b", 100, critical, replicas(2), running("b-1", "b-2"))}, want: Depends, atRisk: "ns/p",
		},
		{name: "unchanged", nodes: sized(50), pods: old, workloads: a(unchanged), want: Fits},
		{name: "unchanged, with one more replica", nodes: sized(199), pods: old, workloads: a(unchanged, replicas(2)), want: Stuck, pending: "a"},
		{name: "the old pod is not bound", nodes: sized(100), pods: pods{newPod("a-1", "", 100, 0)}, workloads: a(), want: Fits},
		{
			name: "a dropped controller goes first", nodes: sized(200), pods: append(pods{newPod("gone", "n0", 100, 0)}, old...), workloads: a(),
			leaving: []types.NamespacedName{{Namespace: "ns", Name: "gone"}}, want: Fits,
		},
		{
			name: "two take turns in one spare place", nodes: sized(300), pods: append(pods{newPod("b-1", "n0", 100, 0)}, old...),
			workloads: append(a(), newDeployment("b", 100, 0, running("b-1"))), want: Fits,
		},
		{
			name: "a critical pod may not wait its turn", nodes: sized(400), pods: append(pods{newPod("b-1", "n0", 100, critical), newPod("p", "n0", 100, 0)}, old...),
			workloads: append(a(), newDeployment("b", 100, critical, running("b-1"))), want: Depends, atRisk: "ns/p",
		},
		{
			name: "a critical pod displaces one of our own", nodes: sized(200), pods: append(pods{newPod("b-1", "n0", 100, critical)}, old...),
			workloads: append(a(unchanged), newDeployment("b", 100, critical, running("b-1"))), want: Depends,
		},
	})
}

func TestInterPodConstraints(t *testing.T) {
	with := func(edit func(*corev1.PodSpec)) workloads {
		return workloads{newDeployment("a", 100, 0, podSpec(edit))}
	}
	hostPort := with(func(s *corev1.PodSpec) { s.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} })
	repelling := func(app string) pods {
		return pods{newPod("p", "n0", 0, 0, func(p *corev1.Pod) { p.Spec.Affinity = avoiding(app, corev1.LabelHostname) })}
	}
	pair := workloads{newDeployment("a", 100, 0, replicas(2), onePerNode)}
	rolling := workloads{newDeployment("a", 100, 0, onePerNode, running("p"))}
	checkPlace(t, []placeCase{
		{name: "two replicas apart on one node", nodes: sized(900), workloads: pair, want: Stuck, pending: "a"},
		{name: "two replicas apart on two", nodes: sized(900, 900), workloads: pair, want: Fits},
		{name: "kept off by its old pod", nodes: sized(900), pods: repelling("a"), workloads: rolling, want: Stuck, pending: "a"},
		{name: "beside its old pod", nodes: sized(900, 900), pods: repelling("a"), workloads: rolling, want: Fits},
		{name: "another's anti-affinity", nodes: sized(900), pods: repelling("a"), workloads: workloads{newDeployment("a", 100, 0)}, want: Depends},
		{name: "an unrelated anti-affinity", nodes: sized(900), pods: repelling("z"), workloads: workloads{newDeployment("a", 100, 0)}, want: Fits},
		{name: "by zone", nodes: sized(900), workloads: with(func(s *corev1.PodSpec) { s.Affinity = avoiding("a", corev1.LabelTopologyZone) }), want: Depends},
		{name: "a host port", nodes: sized(900), workloads: hostPort, want: Depends},
		{name: "a host port and no room", nodes: sized(50), workloads: hostPort, want: Stuck, pending: "a"},
		{name: "another scheduler", nodes: sized(50), workloads: with(func(s *corev1.PodSpec) { s.SchedulerName = "other" }), want: Depends},
		{name: "spread", nodes: sized(900), want: Depends, workloads: with(func(s *corev1.PodSpec) {
			s.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule}}
		})},
	})
}

func TestBarriers(t *testing.T) {
	taint := func(key string, effect corev1.TaintEffect) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} }
	}
	app := newDeployment("a", 100, 0, podSpec(func(s *corev1.PodSpec) {
		s.Tolerations = []corev1.Toleration{{Key: "tolerated", Operator: corev1.TolerationOpExists}}
	}))
	for _, tc := range []struct {
		edit  func(*corev1.Node)
		want  Barrier
		taint string
	}{
		{taint("tolerated", corev1.TaintEffectNoSchedule), "", ""},
		{taint("soft", corev1.TaintEffectPreferNoSchedule), "", ""},
		{taint("gpu", corev1.TaintEffectNoExecute), Tainted, "gpu"},
		{func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }, NotReady, corev1.TaintNodeNotReady},
		{func(n *corev1.Node) { n.Spec.Unschedulable = true }, Cordoned, corev1.TaintNodeUnschedulable},
		{func(n *corev1.Node) { n.Labels[corev1.LabelOSStable] = "windows" }, OtherOS, ""},
		{func(n *corev1.Node) { n.Labels = nil }, NotSelected, ""},
	} {
		got := clusterOf(nodes{newNode("n", 1000, tc.edit)}, nil).Place(Request{Workloads: workloads{app}})
		fit := got.Nodes[0]
		if fit.Barrier != tc.want || ptr.Deref(fit.Taint, corev1.Taint{}).Key != tc.taint || (got.Verdict == Fits) != (tc.want == "") {
			t.Errorf("got %v and %+v, want %q with taint %q", got.Verdict, fit, tc.want, tc.taint)
		}
	}
}

func TestResultListsNodesBestFirst(t *testing.T) {
	c := clusterOf(append(sized(500, 400), newNode("big", 9000, func(n *corev1.Node) { n.Spec.Unschedulable = true })),
		pods{newPod("p", "n0", 300, 0), newPod("a-1", "n1", 350, 0)})
	got := c.Place(Request{Workloads: workloads{newDeployment("a", 100, 0, replicas(2), running("a-1"))}})
	var order []string
	for _, n := range got.Nodes {
		order = append(order, fmt.Sprintf("%s:%d/%d", n.Name, n.Taken.CPU, n.Allocatable.CPU))
	}
	if want := "n1:0/400 n0:300/500 big:0/9000"; strings.Join(order, " ") != want || c.Nodes() != 3 || got.Need != (Resources{CPU: 200, Pods: 2}) {
		t.Errorf("got %v and need %+v, want %s", order, got.Need, want)
	}
}

func TestRequests(t *testing.T) {
	limited := corev1.ResourceRequirements{Limits: cpu(700)}
	sidecar := requesting(30)
	sidecar[0].RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
	for name, tc := range map[string]struct {
		spec corev1.PodSpec
		want int64
	}{
		"a limit alone":           {corev1.PodSpec{Containers: []corev1.Container{{Resources: limited}}}, 700},
		"a request of zero":       {corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: cpu(700), Requests: cpu(0)}}}}, 0},
		"an init container":       {corev1.PodSpec{Containers: requesting(100), InitContainers: requesting(400)}, 400},
		"a sidecar and overhead":  {corev1.PodSpec{Containers: requesting(100), InitContainers: sidecar, Overhead: cpu(5)}, 135},
		"a pod's limit alone":     {corev1.PodSpec{Containers: []corev1.Container{{}}, Resources: &limited}, 700},
		"a pod's limit, and more": {corev1.PodSpec{Containers: requesting(100), Resources: &limited}, 100},
	} {
		before := tc.spec.DeepCopy()
		if got := Requests(&tc.spec); got != (Resources{CPU: tc.want, Pods: 1}) || !reflect.DeepEqual(before, &tc.spec) {
			t.Errorf("%s: got %+v, want %dm and the spec unchanged", name, got, tc.want)
		}
	}
}

// largeCluster has 5,000 nodes with 30 pods each, and free millicores left on each node.
func largeCluster(free int64, priority int32) *Cluster {
	c := NewCluster()
	for i := range 5000 {
		node := fmt.Sprint("node-", i)
		c.AddNode(newNode(node, 3000+free))
		for j := range 30 {
			c.AddPod(newPod(fmt.Sprintf("some-application-5d8f7c9b6-%d-%d", i, j), node, 100, priority))
		}
	}
	return c
}

func BenchmarkCluster(b *testing.B) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	var c *Cluster
	for b.Loop() {
		c = largeCluster(0, 0)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(c)
	b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/(1<<20), "MiB")
}

func BenchmarkPlace(b *testing.B) {
	for _, bc := range []struct {
		free     int64
		priority int32
		want     Verdict
	}{{100, 0, Fits}, {0, -1, Evicts}, {0, 0, Stuck}} {
		b.Run(bc.want.String(), func(b *testing.B) {
			c, req := largeCluster(bc.free, bc.priority), Request{Workloads: controllers()}
			req.Workloads[3].Preempts = bc.want == Evicts
			for b.Loop() {
				if got := c.Place(req).Verdict; got != bc.want {
					b.Fatal(got)
				}
			}
		})
	}
}

package lab_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

func testCluster(t *testing.T, l *lab.Lab) {
	c := newCluster(t, l, cluster.Options{Nodes: []cluster.Node{cluster.SmallBusyNode(), {NotReady: true}}})
	t.Run("scheduling and scripts", func(t *testing.T) { testPods(t, l, c) })
	t.Run("proxy", func(t *testing.T) { testProxy(t, c) })
	t.Run("users", func(t *testing.T) { testUsers(t, c) })

	check(t, c.StopScheduler(t.Context()))
	lease, err := c.Clientset.CoordinationV1().Leases("kube-system").Get(t.Context(), "kube-scheduler", metav1.GetOptions{})
	check(t, err)
	if age := metav1.Now().Sub(lease.Spec.RenewTime.Time); age.Seconds() <= float64(*lease.Spec.LeaseDurationSeconds) {
		t.Errorf("the stopped scheduler's Lease is only %s old", age)
	}
}

const webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: main, image: web, resources: {requests: {cpu: 300m}}}
`

func testPods(t *testing.T, l *lab.Lab, c *cluster.Cluster) {
	c.ScriptPods("web", cluster.Crash("starting\nno such kind\n"))
	check(t, c.Apply(t.Context(), webDeployment))
	eventually(t, "the scheduler finds no room", func() error {
		pods, err := c.Clientset.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		check(t, err)
		if text := fmt.Sprint(pods.Items); !strings.Contains(text, "1 Insufficient cpu") {
			return fmt.Errorf("pods are %s", text)
		}
		return nil
	})

	check(t, c.AddNode(t.Context(), cluster.Node{Name: "roomy"}))
	eventually(t, "the pod crashes", func() error {
		return podIs(t, c, "default", "web", func(s corev1.ContainerStatus) bool {
			return s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
		})
	})
	log := mustRun(t, []string{"KUBECONFIG=" + c.Kubeconfig}, l.Tools.Kubectl, "logs", "deployment/web", "--previous", "--tail=1")
	if log != "no such kind\n" {
		t.Errorf("log = %q, want the script's last line", log)
	}

	c.UnscriptPods("web")
	eventually(t, "the pod is Ready", func() error {
		return podIs(t, c, "default", "web", func(s corev1.ContainerStatus) bool { return s.Ready })
	})
	check(t, c.Clientset.AppsV1().Deployments("default").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	eventually(t, "the pod is gone", func() error {
		pods, err := c.Clientset.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		check(t, err)
		if len(pods.Items) > 0 {
			return fmt.Errorf("%s is left", pods.Items[0].Name)
		}
		return nil
	})
}

func testProxy(t *testing.T, c *cluster.Cluster) {
	admin := clientFor(t, c.Kubeconfig)
	configMaps := admin.CoreV1().ConfigMaps("default")
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "counted"}}
	landed := make(chan error, 1)
	c.ResetRequests()
	c.OnWrite(func(traffic.Request) {
		_, err := c.Clientset.CoreV1().ConfigMaps("default").Get(t.Context(), object.Name, metav1.GetOptions{})
		landed <- err
	})
	defer c.OnWrite(nil)

	dry := []string{metav1.DryRunAll}
	_, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{DryRun: dry})
	check(t, err)
	_, err = configMaps.Create(t.Context(), object, metav1.CreateOptions{})
	check(t, err)
	check(t, <-landed)
	check(t, configMaps.Delete(t.Context(), object.Name, metav1.DeleteOptions{DryRun: dry}))
	if writes := fmt.Sprint(c.Writes()); writes != "[POST /api/v1/namespaces/default/configmaps]" || len(c.Requests()) != 3 {
		t.Errorf("writes = %s of %v, want the one real create of three requests", writes, c.Requests())
	}

	check(t, c.FakeVersion("v1.30.2"))
	version, err := admin.Discovery().ServerVersion()
	check(t, err)
	if version.GitVersion != "v1.30.2" || version.Minor != "30" {
		t.Errorf("version = %#v, want the faked one", version)
	}
}

func testUsers(t *testing.T, c *cluster.Cluster) {
	kubeconfig, err := c.UserKubeconfig("ann")
	check(t, err)
	listPods := func() error {
		_, err := clientFor(t, kubeconfig).CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		return err
	}
	if err := listPods(); err == nil || !strings.Contains(err.Error(), `User "ann" cannot list`) {
		t.Fatalf("a new user listing pods got %v, want a refusal", err)
	}
	check(t, c.Apply(t.Context(), `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ann}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: ann}]
`))
	eventually(t, "the bound role counts", listPods)
}

func clientFor(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(t, err)
	clientset, err := kubernetes.NewForConfig(config)
	check(t, err)
	return clientset
}

// podIs returns nil if the one pod of an app has a container in the wanted state.
func podIs(t *testing.T, c *cluster.Cluster, namespace, app string, wanted func(corev1.ContainerStatus) bool) error {
	t.Helper()
	pods, err := c.Clientset.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	check(t, err)
	if len(pods.Items) != 1 {
		return fmt.Errorf("%s has %d pods", app, len(pods.Items))
	}
	if status := pods.Items[0].Status; len(status.ContainerStatuses) == 0 || !wanted(status.ContainerStatuses[0]) {
		return fmt.Errorf("status is %v", status)
	}
	return nil
}

package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// Each refusal here comes with a near twin that passes.

func (w *world) minimal(args ...string) *result {
	w.Helper()
	return w.install(append([]string{"--profile", "minimal"}, args...)...)
}

func (w *world) passes(args ...string) *result {
	w.Helper()
	return w.preflight(append([]string{"--profile", "minimal"}, args...)...).ok().wroteNothing()
}

// nodes replaces all nodes, and the pods on them.
func (w *world) nodes(nodes ...cluster.Node) {
	w.Helper()
	for _, namespace := range []string{"default", "kube-system"} {
		w.check(w.cluster.Client.DeleteAllOf(w.Context(), &corev1.Pod{}, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
	}
	w.check(w.cluster.Client.DeleteAllOf(w.Context(), &corev1.Node{}))
	for _, node := range nodes {
		w.check(w.cluster.AddNode(w.Context(), node))
	}
}

func busy(name, cpu, memory string) cluster.Node {
	return cluster.Node{Name: name, CPU: "1", Memory: "1Gi", Fillers: []cluster.Filler{{Name: "system-" + name, Namespace: "kube-system", CPU: cpu, Memory: memory, PriorityClass: "system-node-critical"}}}
}

func TestRefusalsForLackOfRoom(t *testing.T) {
	w := newWorld(t)
	w.try("CPU enough in total, but on no one node", func(w *world) {
		w.nodes(busy("a", "920m", ""), busy("b", "920m", ""))
		w.minimal().refused("capacity.fit", "80m free", "--size small (50m)")
		w.passes("--size", "small")
	})
	w.try("the same for memory", func(w *world) {
		w.nodes(busy("a", "", "970Mi"), busy("b", "", "970Mi"), busy("c", "", "970Mi"))
		w.minimal().refused("capacity.fit", "memory", "54Mi free")
	})
	w.try("no pod slots", func(w *world) {
		node := busy("a", "10m", "")
		node.Pods = 2
		w.nodes(node)
		w.minimal().refused("capacity.fit", "pods", "1 of 2 requested")
		node.Pods = 3
		w.nodes(node)
		w.passes()
		r := w.install("--dry-run").ok().finds("pass", "flux.profile", "auto chose minimal")
		r.want(len(r.Plan.Components) == 2, "auto to drop what nothing needs")
	})
	w.try("a node full of ordinary pods", func(w *world) {
		w.nodes(cluster.Node{Name: "a", CPU: "1", Fillers: []cluster.Filler{{Name: "shop", CPU: "950m"}}})
		w.minimal().refused("capacity.eviction", "default/shop")
		w.passes("--allow", "capacity.eviction").finds("warn", "capacity.eviction")
		w.passes("--size", "small")
	})
	w.try("nodes that are closed", func(w *world) {
		w.nodes(
			cluster.Node{Name: "a", Taints: []corev1.Taint{{Key: "dedicated", Value: "db", Effect: corev1.TaintEffectNoSchedule}}},
			cluster.Node{Name: "b", Unschedulable: true}, cluster.Node{Name: "c", NotReady: true},
			cluster.Node{Name: "d", Labels: map[string]string{"kubernetes.io/os": "windows"}},
		)
		w.minimal().refused("capacity.fit", "--toleration-keys dedicated", "cordoned", "not Ready", "OS")
		w.passes("--toleration-keys", "dedicated")
	})
	w.try("a selector in the user's patch", func(w *world) {
		w = w.withFiles(patched("Deployment", ".*", set("/spec/template/spec/nodeSelector/pool", `"flux"`)))
		w.nodes(cluster.Node{Name: "a"})
		w.minimal().refused("capacity.fit", "selector")
		w.nodes(cluster.Node{Name: "a", Labels: map[string]string{"pool": "flux"}})
		w.passes()
	})
	w.try("the overhead of a RuntimeClass", func(w *world) {
		w.nodes(busy("a", "750m", ""))
		w.apply(manifest(ref{"node.k8s.io/v1", "RuntimeClass", "", "sandbox"}, "handler: sandbox\noverhead: {podFixed: {cpu: 100m}}"))
		w.withFiles(patched("Deployment", ".*", set("/spec/template/spec/runtimeClassName", `"sandbox"`))).minimal().refused("capacity.fit", "needs 350m")
	})
	w.try("an autoscaler may add a node", func(w *world) {
		node := busy("a", "990m", "")
		node.Labels = map[string]string{"karpenter.sh/nodepool": "default"}
		w.nodes(node)
		w.passes().finds("warn", "capacity.fit", "karpenter may add a node")
	})
	w.try("with no repository, the cluster is checked", func(w *world) {
		w.nodes(busy("a", "750m", ""))
		w.run("preflight", "--profile", "full").refused("capacity.fit").finds("unknown", "repo.access")
		w.run("preflight", "--profile", "minimal").ok()
	})
	w.try("all problems come in one run", func(w *world) {
		w.nodes(busy("a", "990m", ""))
		w.check(w.cluster.FakeVersion("v1.30.2-eks-1"))
		w.with("GITHUB_TOKEN=ghp_wrong").minimal().refused("token.valid").refused("capacity.fit").
			finds("warn", "cluster.version", "v1.33.0")
		w.check(w.cluster.FakeVersion("v1.33.1-eks-1"))
		w.nodes(cluster.Node{Name: "a"})
		w.passes()
	})
}

func TestRefusalsByTheClustersRules(t *testing.T) {
	w := newWorld(t)
	w.try("no kubeconfig, a wrong context, no server", func(w *world) {
		r := w.with("KUBECONFIG="+w.home+"/none").minimal().refused("cluster.reachable", "no kubeconfig")
		r.want(!strings.Contains(r.stdout+r.stderr, "8080"), "no word of localhost:8080")
		w.minimal("--context", "prod").refused("cluster.reachable", `no context "prod"`, "lab")
		w.minimal("--server", "https://127.0.0.1:1").refused("cluster.reachable", "--wait-for-cluster")
	})
	w.try("missing permissions are listed", func(w *world) {
		w.as("nobody", "").minimal().refused("cluster.reachable", "not allowed to read")
		reader := w.as("reader", clusterRole("read", "get, list, watch")+bind("ClusterRoleBinding", "", "read"))
		reader.minimal().refused("cluster.rights", "create, patch customresourcedefinitions", "create, patch deployments.apps in flux-system")
		reader.minimal("--dry-run").ok().finds("unknown", "cluster.rights")
		w.as("writer", clusterRole("write", "get, list, watch, create, patch, update, delete")+bind("ClusterRoleBinding", "", "write")).
			minimal().refused("cluster.rights", "attempting to grant")
		w.as("owner", bind("ClusterRoleBinding", "", "cluster-admin")).passes()
	})
	w.try("a login plugin runs once", func(w *world) {
		token := w.exec(w.command(shared.Tools.Kubectl, "config", "view", "--raw", "-o", "jsonpath={.users[0].user.token}"), nil).ok()
		plugin := w.write("login", "#!/bin/sh\necho ran >>"+w.home+"/logins\necho '{\"apiVersion\":\"client.authentication.k8s.io/v1\",\"kind\":\"ExecCredential\",\"status\":{\"token\":\""+token.stdout+"\"}}'\n")
		config := w.write("kubeconfig", "current-context: sso\ncontexts: [{name: sso, context: {cluster: lab, user: sso}}]\n"+
			"users: [{name: sso, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: IfAvailable, command: "+plugin+"}}}]\n")
		w.with("KUBECONFIG=" + config + ":" + w.cluster.Kubeconfig).passes()
		w.expect(w.read("logins") == "ran\n", "one login, but saw %q", w.read("logins"))
	})
	w.try("a webhook that fails closed", func(w *world) {
		hook := ref{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "gate"}
		configure := func(policy string) {
			w.apply(manifest(hook, `webhooks:
  - {name: gate.example.com, failurePolicy: `+policy+`, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: gone, namespace: default}},
     rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]}`))
			w.awaitAdmission(policy == "Fail", manifest(namespace("x"), ""))
		}
		configure("Fail")
		w.minimal().refused("cluster.admission", "gate.example.com")
		configure("Ignore")
		w.passes()
	})

	w.apply(manifest(namespace(fluxNS), ""))
	w.try("a quota", func(w *world) {
		quota := ref{"v1", "ResourceQuota", fluxNS, "team"}
		w.apply(manifest(quota, "spec: {hard: {limits.cpu: 1500m}}"))
		w.minimal().refused("capacity.quota", "limits.cpu would be 2, and the quota is 1500m")
		w.apply(manifest(quota, "spec: {hard: {limits.cpu: 2}}"))
		w.passes()
		w.remove(quota)
	})
	w.try("a LimitRange", func(w *world) {
		limits := ref{"v1", "LimitRange", fluxNS, "team"}
		w.apply(manifest(limits, "spec: {limits: [{type: Container, max: {memory: 512Mi}}]}"))
		w.minimal().refused("capacity.limits", "memory limit 1Gi is above the maximum of 512Mi")
		w.apply(manifest(limits, "spec: {limits: [{type: Container, max: {memory: 1Gi}}]}"))
		w.passes()
		w.remove(limits)
	})
	w.try("a policy on Deployments", func(w *world) {
		w.apply(denyPolicy("images", "apps", "deployments", "object.spec.template.spec.containers.all(c, c.image.startsWith('registry.example.com/'))"))
		w.awaitAdmission(true, manifest(controller("x"), "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}"))
		w.minimal().refused("cluster.admission", "images", "house rules")
		w.passes("--registry", "registry.example.com/fluxcd").finds("unknown", "cluster.admission")
	})
	w.try("a dead scheduler and controller manager", func(w *world) {
		w.check(w.cluster.StopScheduler(w.Context()))
		w.check(w.cluster.StopControllerManager(w.Context()))
		args := []string{"--registry", "registry.example.com/fluxcd"}
		w.minimal(args...).refused("cluster.control-plane", "kube-scheduler").refused("cluster.control-plane", "kube-controller-manager")
		for _, name := range []string{"kube-scheduler", "kube-controller-manager"} {
			w.remove(ref{"coordination.k8s.io/v1", "Lease", "kube-system", name})
		}
		w.passes(args...).finds("unknown", "cluster.control-plane")
	})
}

func TestAClusterThatWasJustMade(t *testing.T) {
	t.Parallel()
	w := startWorld(t, cluster.Options{NoNodes: true})
	w.minimal().refused("capacity.fit", "no node", "--wait-for-cluster")

	// The API server drops the first requests, and the node comes only once somebody is watching for it.
	var requests atomic.Int32
	var added atomic.Bool
	w.cluster.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if requests.Add(1) <= 2 {
				panic(http.ErrAbortHandler)
			}
			if strings.HasSuffix(r.URL.Path, "/nodes") && r.URL.Query().Has("watch") && !added.Swap(true) {
				go func() { _ = w.cluster.AddNode(w.Context(), cluster.Node{Name: "late"}) }() // if this fails, so does the install
			}
			next.ServeHTTP(rw, r)
		})
	})
	w.minimal("--wait-for-cluster", "1m", "--verify=false").ok()
}

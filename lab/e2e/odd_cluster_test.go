package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// These clusters are healthy, and differ from the lab's usual one in a way that a check could mistake for a fault.

const admissionAPI = "admissionregistration.k8s.io/v1"

func leaderLease(namespace string, renewed time.Time) string {
	return manifest(ref{"coordination.k8s.io/v1", "Lease", namespace, "kube-scheduler"},
		fmt.Sprintf("spec: {leaseDurationSeconds: 15, renewTime: %q}", renewed.UTC().Format(metav1.RFC3339Micro)))
}

func (r *result) hasNoWarning(id string) {
	r.Helper()
	for _, f := range r.Findings {
		r.want(f.ID != id || f.Status != "warn", "no warning from %s", id)
	}
}

func TestChecksOnAnUnusualCluster(t *testing.T) {
	w := newWorld(t)
	w.try("the clock of a proxy is ahead", func(w *world) {
		w.cluster.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/version" {
					rw.Header().Set("Date", time.Now().Add(5*time.Minute).UTC().Format(http.TimeFormat))
				}
				next.ServeHTTP(rw, r)
			})
		})
		defer w.cluster.Intercept(nil)
		w.passes().hasNoWarning("cluster.control-plane")
	})
	w.try("a field that Flux drops, and an object that is too large", func(w *world) {
		w.withFiles(files{path + "/odd.yaml": configMap("odd") + "foo: bar\n"}).
			passes().finds("warn", "build.schema", "odd.yaml", "foo")
		w.withFiles(files{path + "/odd.yaml": manifest(workload("odd"), "data: [a]")}).
			minimal().refused("build.schema", "odd.yaml")
		large := manifest(workload("large"), "data: {a: "+strings.Repeat("x", 5<<20)+"}")
		w.withFiles(files{path + "/large.yaml": large}).minimal().refused("build.schema", "large.yaml")
	})
	w.try("a dead webhook on Deployments, before Flux's namespace exists", func(w *world) {
		hook := ref{admissionAPI, "ValidatingWebhookConfiguration", "", "gate"}
		configure := func(exempt string) {
			w.apply(manifest(hook, `webhooks:
  - {name: gate.example.com, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1],
     clientConfig: {service: {name: gone, namespace: default}},
     namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [`+exempt+`]}]},
     rules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}`))
			w.awaitAdmission(true, pendingDeployment("x"))
		}
		defer w.remove(hook)
		configure("kube-system")
		w.minimal().refused("cluster.admission", "gate.example.com")
		configure(fluxNS)
		w.passes()
	})
	w.try("a static volume with no StorageClass", func(w *world) {
		config := w.write("storage.yaml", "storage: {size: 1Gi, class: manual}")
		w.minimal("--config", config).refused("capacity.storage", "manual")
		w.apply(manifest(ref{"v1", "PersistentVolume", "", "disk"}, "spec: {storageClassName: manual, "+
			"capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}"))
		w.passes("--config", config)
	})
	w.try("the operator of an autoscaler is no autoscaler", func(w *world) {
		node := busy("a", "990m", "")
		node.Fillers[0].Name = "cluster-autoscaler-operator-5d4f"
		w.nodes(node)
		w.minimal().refused("capacity.fit")
		node.Fillers[0].Name = "cluster-autoscaler-default-5d4f"
		w.nodes(node)
		w.passes().finds("warn", "capacity.fit", "cluster-autoscaler may add a node")
	})
	w.try("Fargate with no node is not waited for", func(w *world) {
		w.nodes()
		hook := ref{admissionAPI, "MutatingWebhookConfiguration", "", "0500-amazon-eks-fargate-mutation.amazonaws.com"}
		w.apply(manifest(hook, ""))
		defer w.remove(hook)
		r := w.passes("--wait-for-cluster", "20s").finds("warn", "capacity.fit", "Fargate may add a node")
		r.want(!strings.Contains(r.stderr, "not ready after"), "no wait for a node")
	})
	w.try("OpenShift's scheduler has its Lease in another namespace", func(w *world) {
		w.nodes(cluster.Node{Name: "a"})
		w.check(w.cluster.StopScheduler(w.Context()))
		w.apply(manifest(namespace("openshift-kube-scheduler"), ""))
		w.apply(leaderLease("openshift-kube-scheduler", time.Now().Add(time.Hour)))
		w.passes().hasNoWarning("cluster.control-plane")
	})
}

// pendingDeployment is a Deployment in the namespace default. No node accepts its pod.
func pendingDeployment(name string) string {
	return manifest(ref{"apps/v1", "Deployment", "default", name}, "spec: {selector: {matchLabels: {a: b}}, "+
		"template: {metadata: {labels: {a: b}}, "+
		"spec: {nodeSelector: {pool: none}, containers: [{name: c, image: c}]}}}")
}

// raiseRequests adds a webhook that, like GKE Autopilot, raises the requests of Deployments and notes that on them.
func (w *world) raiseRequests() {
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var object metav1.PartialObjectMetadata
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &object) != nil {
			http.Error(rw, "not an AdmissionReview", http.StatusBadRequest)
			return
		}
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, "example.com/adjustment", fmt.Sprint(calls.Add(1)))
		annotations, _ := json.Marshal(object.Annotations) // strings always encode
		patch := set("/metadata/annotations", string(annotations)) + "," +
			set("/spec/template/spec/containers/0/resources/requests", `{"cpu": "250m", "memory": "512Mi"}`)
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true,
			PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte("[" + patch + "]"),
		}
		_ = json.NewEncoder(rw).Encode(review) // the API server reports an answer that is cut off
	}))
	w.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	w.apply(manifest(ref{admissionAPI, "MutatingWebhookConfiguration", "", "adjust"}, fmt.Sprintf(`webhooks:
  - {name: adjust.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
     rules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]}`,
		server.URL, base64.StdEncoding.EncodeToString(ca))))
	w.await("the webhook to be called", func() bool {
		w.awaitAdmission(false, pendingDeployment("x"))
		return calls.Load() > 0
	})
}

func TestAdmissionThatChangesFluxsDeployments(t *testing.T) {
	w := newWorld(t)
	w.raiseRequests()
	w.installed()
	w.expect(w.cpu("source-controller") == "250m", "the webhook to raise the request")
	w.try("a second run has nothing to change", func(w *world) {
		w.install("--dry-run", "--exit-code").ok()
	})
	w.step("a real difference is still seen", func(w *world) {
		w.patch(kustomization(fluxNS), `{"spec": {"suspend": true}}`)
		w.run("doctor", "--allow", "sync.suspended").hasNoWarning("flux.drift")
		w.patch(controller("source-controller"), `{"spec": {"template": {"metadata": {"annotations": `+
			`{"prometheus.io/port": "1"}}}}}`)
		w.run("doctor", "--allow", "sync.suspended").finds("warn", "flux.drift", "source-controller")
	})
	w.step("a policy against pods with no owner", func(w *world) {
		w.patch(kustomization(fluxNS), `{"spec": {"suspend": false}}`)
		pod := manifest(ref{"v1", "Pod", "default", "bare"}, "spec: {containers: [{name: c, image: c}]}")
		w.apply(denyPolicy("owned", "", "pods", "has(object.metadata.ownerReferences)"))
		w.awaitAdmission(true, pod)
		w.install("--dry-run", "--log-level", "debug").ok().finds("pass", "cluster.admission")
	})
}

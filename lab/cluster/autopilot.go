package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *Cluster) imitateAutopilot(ctx context.Context) error {
	return c.AddWebhook(ctx, Webhook{
		Name: "warden-mutating.common-webhooks.networking.gke.io", Group: appsv1.GroupName, Resource: "deployments",
		Review: adjustDeployment,
	})
}

func adjustDeployment(request *admissionv1.AdmissionRequest) ([]PatchOperation, error) {
	var deployment appsv1.Deployment
	if err := json.Unmarshal(request.Object.Raw, &deployment); err != nil {
		return nil, err
	}
	var operations []PatchOperation
	for i, container := range deployment.Spec.Template.Spec.Containers {
		path := fmt.Sprintf("/spec/template/spec/containers/%d/resources", i)
		operation, err := setField(path, adjustResources(container.Resources))
		if err != nil {
			return nil, err
		}
		operations = append(operations, operation)
	}
	return operations, nil
}

// adjustResources applies Autopilot's defaults, its least CPU, and its least memory of 1 GiB for each CPU.
func adjustResources(resources corev1.ResourceRequirements) corev1.ResourceRequirements {
	requests := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("500m"),
		corev1.ResourceMemory:           resource.MustParse("2Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Gi"),
	}
	for name, amount := range resources.Requests {
		requests[name] = amount
	}
	milliCPU := max(requests.Cpu().MilliValue(), 50)
	requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)
	mebibytes := (milliCPU*1024 + 999) / 1000
	if least := resource.NewQuantity(mebibytes<<20, resource.BinarySI); requests.Memory().Cmp(*least) < 0 {
		requests[corev1.ResourceMemory] = *least
	}

	limits := corev1.ResourceList{}
	for name, limit := range resources.Limits {
		limits[name] = limit
		if limit.Cmp(requests[name]) < 0 {
			limits[name] = requests[name]
		}
	}
	limits[corev1.ResourceEphemeralStorage] = requests[corev1.ResourceEphemeralStorage]
	resources.Requests, resources.Limits = requests, limits
	return resources
}

// isManagedCreate reports whether a request creates an object in the namespace that the platform manages.
func (p preset) isManagedCreate(r *http.Request) bool {
	return p.managedNamespace != "" && r.Method == http.MethodPost &&
		strings.Contains(r.URL.Path, "/namespaces/"+p.managedNamespace+"/")
}

// denyManagedCreate answers in Autopilot's words.
func (p preset) denyManagedCreate(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusForbidden)
	_ = json.NewEncoder(w).Encode(metav1.Status{ // It fails only if the client has gone.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Reason: metav1.StatusReasonForbidden, Code: http.StatusForbidden,
		Message: fmt.Sprintf("GKE Warden authz [denied by managed-namespaces-limitation]: "+
			`the namespace %q is managed and the request's verb "create" is denied`, p.managedNamespace),
	})
}

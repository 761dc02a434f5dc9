package flux

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Outline returns the Deployment of a controller, for use where the manifests of a release are not available.
// It has the labels, the resources and the priority of the real one, and no image.
func Outline(name, namespace string) *appsv1.Deployment {
	requests := corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("64Mi")}
	limits := corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")}
	if name == Source || name == SourceWatcher {
		requests["cpu"] = resource.MustParse("50m")
	}
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}}
	d.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	d.Labels = map[string]string{ComponentLabel: name, "app.kubernetes.io/part-of": "flux"}
	d.Spec.Replicas = new(int32(1))
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	d.Spec.Template.Labels = d.Spec.Selector.MatchLabels
	d.Spec.Template.Spec = corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Containers: []corev1.Container{{
			Name: "manager", Args: []string{"--log-level=info"},
			Resources: corev1.ResourceRequirements{Requests: requests, Limits: limits},
		}},
	}
	if name == Source || name == Kustomize || name == Helm || name == SourceWatcher {
		d.Spec.Template.Spec.PriorityClassName = "system-cluster-critical"
	}
	return d
}

//go:build linux

package scale_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	podsPerNode = 30
	podMilliCPU = 250
)

func amounts(milliCPU, memoryMiB int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memoryMiB<<20, resource.BinarySI),
	}
}

func nodeName(i int) string {
	return fmt.Sprintf("ip-10-0-%d-%d.eu-west-1.compute.internal", i/250, i%250)
}

func digest(i int) string { return fmt.Sprintf("sha256:%064x", i) }

// meta has the labels, annotations and managed fields that make up much of a real object.
func meta(name string, i int) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Name: name, UID: types.UID(fmt.Sprintf("%036x", i)), ResourceVersion: fmt.Sprint(1_000_000 + i), CreationTimestamp: metav1.Now(),
		Labels: map[string]string{}, Annotations: map[string]string{"checksum/config": digest(i), "prometheus.io/scrape": "true"},
	}
	for _, key := range []string{"name", "instance", "component", "part-of", "version", "managed-by"} {
		m.Labels["app.kubernetes.io/"+key] = fmt.Sprint(key, "-", i%500)
	}
	for _, manager := range []string{"kube-controller-manager", "kubelet"} {
		fields := &metav1.FieldsV1{}
		fields.SetRawString(`{"f:spec":{` + strings.Repeat(`"f:someField":{".":{},"f:name":{}},`, 30) + `".":{}}}`)
		m.ManagedFields = append(m.ManagedFields, metav1.ManagedFieldsEntry{
			Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", FieldsType: "FieldsV1", FieldsV1: fields,
		})
	}
	return m
}

// newNode returns a node with spare millicores left beside its pods.
func newNode(i int, spare int64) *corev1.Node {
	node := &corev1.Node{ObjectMeta: meta(nodeName(i), i)}
	node.Labels[corev1.LabelOSStable], node.Labels[corev1.LabelHostname] = "linux", node.Name
	for j := range 12 {
		node.Labels[fmt.Sprint("node.example.com/property-", j)] = fmt.Sprint("value-", i%7)
	}
	room := amounts(podsPerNode*podMilliCPU+spare, 32<<10)
	room[corev1.ResourcePods] = resource.MustParse("110")
	node.Status = corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
	}}
	for j := range 40 {
		image := fmt.Sprint("registry.example.com/team/image-", j)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{image + "@" + digest(j), image + ":v1.2.3"}, SizeBytes: 1 << 27})
	}
	return node
}

// newPod returns a running pod of two containers. Pods are listed by name, so neighbours are on different nodes.
func newPod(i, nodes int) *corev1.Pod {
	owner := fmt.Sprintf("application-%d-5d8f7c9b6", i/10)
	pod := &corev1.Pod{ObjectMeta: meta(fmt.Sprintf("%s-%05x", owner, i), i)}
	pod.Namespace = fmt.Sprint("team-", i/300)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: pod.UID, Controller: new(true)}}
	pod.Spec = corev1.PodSpec{NodeName: nodeName(i % nodes), Priority: new(int32(0)), ServiceAccountName: "default", SchedulerName: corev1.DefaultSchedulerName}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, HostIP: "10.0.0.1", PodIP: "10.1.0.1", StartTime: &pod.CreationTimestamp}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp})
	}
	for _, name := range []string{"application", "proxy"} {
		c := newContainer(name)
		pod.Spec.Containers = append(pod.Spec.Containers, c)
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: name, Ready: true, Image: c.Image, ImageID: c.Image + "@" + digest(i), ContainerID: "containerd://" + digest(i),
			State:     corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
			Resources: &c.Resources, AllocatedResources: c.Resources.Requests,
		})
	}
	return pod
}

func newContainer(name string) corev1.Container {
	c := corev1.Container{
		Name: name, Image: "registry.example.com/team/" + name + ":v1.2.3",
		Ports:        []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
		Resources:    corev1.ResourceRequirements{Requests: amounts(podMilliCPU/2, 256), Limits: amounts(1000, 512)},
		VolumeMounts: []corev1.VolumeMount{{Name: "kube-api-access", ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
	}
	for i := range 8 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SOME_SETTING_", i), Value: "https://service.example.com"})
	}
	return c
}

package validate

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// A pod is a pod's spec, with what its owner adds to it.
type pod struct {
	*corev1.PodSpec
	volumes map[string]bool
	// getsImages says that an OpenShift trigger sets the images.
	getsImages bool
	// mayGetVolumes says that a webhook for Pods can add a volume before the API server looks for it.
	mayGetVolumes bool
}

func podOf(owner metav1.Object, spec *corev1.PodSpec) pod {
	p := pod{PodSpec: spec, volumes: map[string]bool{}}
	_, p.getsImages = owner.GetAnnotations()["image.openshift.io/triggers"]
	for _, volume := range spec.Volumes {
		p.volumes[volume.Name] = true
	}
	switch owner := owner.(type) {
	case *corev1.Pod:
		p.mayGetVolumes = true
	case *appsv1.StatefulSet:
		p.mayGetVolumes = true // older servers do not validate a StatefulSet's containers, only those of its Pods
		for _, claim := range owner.Spec.VolumeClaimTemplates {
			p.volumes[claim.Name] = true
		}
	}
	return p
}

func (c *checker) podSpec(at string, p pod) {
	c.doubtIf(len(p.Containers) == 0, at+".containers", "is required")
	names := map[string]bool{}
	check := func(list string, containers []corev1.Container) {
		for i := range containers {
			field := item(at+"."+list, i)
			c.unique(field+".name", containers[i].Name, names)
			c.container(field, &containers[i], p)
			c.mounts(field, containers[i].VolumeMounts, p, at)
		}
	}
	check("containers", p.Containers)
	check("initContainers", p.InitContainers)

	for i, volume := range p.Volumes {
		field := item(at+".volumes", i)
		c.required(field+".name", volume.Name, validation.IsDNS1123Label)
		c.rejectIf(countSet(volume.VolumeSource) > 1, field, "must have only one type of volume")
	}
	for i, toleration := range p.Tolerations {
		field := item(at+".tolerations", i)
		c.format(field+".effect", string(toleration.Effect), oneOf("NoSchedule", "PreferNoSchedule", "NoExecute"))
		c.rejectIf(toleration.Operator == corev1.TolerationOpExists && toleration.Value != "", field+".value",
			"must be empty when the operator is Exists")
	}
	c.labels(at+".nodeSelector", p.NodeSelector)
	c.format(at+".serviceAccountName", p.ServiceAccountName, validation.IsDNS1123Subdomain)
	c.format(at+".dnsPolicy", string(p.DNSPolicy), oneOf("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"))
}

func (c *checker) container(at string, container *corev1.Container, p pod) {
	c.required(at+".name", container.Name, validation.IsDNS1123Label)
	c.doubtIf(container.Image == "" && !p.getsImages, at+".image", "is required")
	c.format(at+".imagePullPolicy", string(container.ImagePullPolicy), oneOf("Always", "IfNotPresent", "Never"))

	names := map[string]bool{}
	for i, port := range container.Ports {
		field := item(at+".ports", i)
		c.format(field+".name", port.Name, validation.IsValidPortName)
		c.unique(field+".name", port.Name, names)
		c.portNumber(field+".containerPort", port.ContainerPort)
		c.format(field+".protocol", string(port.Protocol), isProtocol)
	}
	for i, variable := range container.Env {
		field := item(at+".env", i)
		c.required(field+".name", variable.Name, validation.IsRelaxedEnvVarName)
		c.rejectIf(variable.Value != "" && variable.ValueFrom != nil, field+".value",
			"must not be set together with valueFrom")
	}
	requests := container.Resources.Requests
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		limit, isLimited := container.Resources.Limits[name]
		c.rejectIf(isLimited && limit.Cmp(requests[name]) < 0, at+".resources.requests."+string(name),
			"must not be greater than its limit")
	}
	c.probe(at+".livenessProbe", container.LivenessProbe)
	c.probe(at+".readinessProbe", container.ReadinessProbe)
	c.probe(at+".startupProbe", container.StartupProbe)
	if security := container.SecurityContext; security != nil {
		c.rejectIf(ptr.Deref(security.Privileged, false) && !ptr.Deref(security.AllowPrivilegeEscalation, true),
			at+".securityContext.allowPrivilegeEscalation", "must not be false in a privileged container")
	}
}

func (c *checker) mounts(at string, mounts []corev1.VolumeMount, p pod, podField string) {
	report := c.missingIf
	if p.mayGetVolumes {
		report = c.doubtIf
	}
	knowsVolumes := c.knows(podField+".volumes.name", "spec.volumeClaimTemplates.metadata.name")
	// A container with no image is likely a patch, and the volumes are then its owner's.
	isPatch := c.knows(at+".image") && slices.ContainsFunc(p.Containers, func(other corev1.Container) bool {
		return other.Image == ""
	})
	for i, mount := range mounts {
		field := item(at+".volumeMounts", i)
		report(knowsVolumes && !isPatch && !p.volumes[mount.Name], field+".name",
			"must be the name of a volume of the pod")
		c.required(field+".mountPath", mount.MountPath, anyText)
		c.rejectIf(path.IsAbs(mount.SubPath) || slices.Contains(strings.Split(mount.SubPath, "/"), ".."),
			field+".subPath", `must be a relative path without ".."`)
	}
}

func (c *checker) probe(at string, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	handlers := countSet(probe.ProbeHandler)
	c.rejectIf(handlers > 1, at, "must have only one of exec, httpGet, tcpSocket and grpc")
	c.doubtIf(handlers == 0, at, "needs one of exec, httpGet, tcpSocket and grpc")
	if probe.HTTPGet != nil {
		c.targetPort(at+".httpGet.port", probe.HTTPGet.Port)
		c.format(at+".httpGet.scheme", string(probe.HTTPGet.Scheme), oneOf("HTTP", "HTTPS"))
	}
	if probe.TCPSocket != nil {
		c.targetPort(at+".tcpSocket.port", probe.TCPSocket.Port)
	}
}

// targetPort checks the number or the name of a container's port, if that is set.
func (c *checker) targetPort(field string, port intstr.IntOrString) {
	c.format(field, port.StrVal, validation.IsValidPortName)
	if port.IntVal != 0 {
		c.portNumber(field, port.IntVal)
	}
}

func isProtocol(protocol string) []string { return oneOf("TCP", "UDP", "SCTP")(protocol) }

// countSet counts the members of a union that are set.
func countSet[T corev1.VolumeSource | corev1.ProbeHandler](union T) (count int) {
	for _, member := range reflect.ValueOf(union).Fields() {
		if !member.IsZero() {
			count++
		}
	}
	return count
}

package validate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// An immutable is a field of a built-in kind that the API server lets nobody change.
type immutable struct {
	field string
	// byDefault is the value that the field has if no manifest sets it.
	byDefault any
	// filled says that the API server or a controller chooses what a manifest leaves out, in the field or below it.
	filled bool
	// only limits the rule to some updates. It may be nil.
	only func(old, next scan.Object) bool
}

// immutableFields has the rules of Kubernetes 1.34. lab/validate compares each with the real API server.
func immutableFields(kind schema.GroupKind) []immutable {
	selector := immutable{field: "spec.selector"}
	switch kind.String() {
	case "Deployment.apps", "DaemonSet.apps", "ReplicaSet.apps":
		return []immutable{selector}
	case "StatefulSet.apps":
		return []immutable{
			selector,
			{field: "spec.serviceName"},
			{field: "spec.volumeClaimTemplates", filled: true},
			{field: "spec.podManagementPolicy", byDefault: "OrderedReady"},
		}
	case "Job.batch":
		return []immutable{
			{field: "spec.template", filled: true, only: isStarted}, {field: "spec.completionMode", byDefault: "NonIndexed"},
		}
	case "PersistentVolumeClaim":
		return []immutable{
			selector,
			{field: "spec.accessModes"},
			{field: "spec.volumeMode", byDefault: "Filesystem"},
			{field: "spec.storageClassName", filled: true},
			{field: "spec.volumeName", filled: true},
			{field: "spec.dataSource", filled: true},
			{field: "spec.dataSourceRef", filled: true},
			{field: "spec.resources.requests.storage", only: shrinks},
		}
	case "PersistentVolume":
		return []immutable{
			{field: "spec.volumeMode", byDefault: "Filesystem"},
			{field: "spec.nodeAffinity", filled: true},
			{field: "spec.csi", filled: true},
			{field: "spec.nfs", filled: true},
			{field: "spec.iscsi", filled: true},
			{field: "spec.hostPath", filled: true},
			{field: "spec.local", filled: true},
		}
	case "Service":
		return []immutable{
			{field: "spec.clusterIP", only: getsOtherAddress},
			{field: "spec.loadBalancerClass", filled: true, only: staysLoadBalancer},
		}
	case "Secret":
		return append(frozen("data", "stringData"), immutable{field: "type", byDefault: "Opaque"})
	case "ConfigMap":
		return frozen("data", "binaryData")
	case "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return []immutable{{field: "roleRef.kind"}, {field: "roleRef.name"}}
	case "StorageClass.storage.k8s.io":
		return []immutable{
			{field: "provisioner"},
			{field: "parameters"},
			{field: "reclaimPolicy", byDefault: "Delete"},
			{field: "volumeBindingMode", byDefault: "Immediate"},
		}
	case "PriorityClass.scheduling.k8s.io":
		return []immutable{{field: "value"}, {field: "preemptionPolicy", byDefault: "PreemptLowerPriority"}}
	case "IngressClass.networking.k8s.io":
		return []immutable{{field: "spec.controller"}}
	case "RuntimeClass.node.k8s.io":
		return []immutable{{field: "handler"}}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return []immutable{{field: "spec.scope"}, {field: "spec.names.kind"}}
	}
	return nil
}

// frozen returns the rules for a Secret or ConfigMap that has immutable: true.
func frozen(text, binary string) []immutable {
	isFrozen := func(old, _ scan.Object) bool { return old.Object["immutable"] == true }
	return []immutable{
		{field: text, only: isFrozen}, {field: binary, only: isFrozen}, {field: "immutable", only: isFrozen},
	}
}

// isStarted leaves out a suspended Job, in whose template some fields can still change.
func isStarted(old, _ scan.Object) bool { return valueAt(old, "spec.suspend") != true }

// shrinks leaves out a claim that grows, which its storage class may permit.
func shrinks(old, next scan.Object) bool {
	const size = "spec.resources.requests.storage"
	was, errWas := resource.ParseQuantity(old.Field(size))
	now, errNow := resource.ParseQuantity(next.Field(size))
	return errWas == nil && errNow == nil && now.Cmp(was) < 0
}

// getsOtherAddress leaves out a manifest that sets no address, or sets one for the first time: the Service then
// keeps its address, or may have that one already.
func getsOtherAddress(old, next scan.Object) bool {
	was, now := old.Field("spec.clusterIP"), next.Field("spec.clusterIP")
	hasAddress := old.Field("spec.type") != "ExternalName" && next.Field("spec.type") != "ExternalName"
	return hasAddress && now != "" && (was != "" || now == corev1.ClusterIPNone)
}

func staysLoadBalancer(old, next scan.Object) bool {
	return old.Field("spec.type") == "LoadBalancer" && next.Field("spec.type") == "LoadBalancer"
}

func valueAt(o scan.Object, field string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(field, ".")...)
	return value
}

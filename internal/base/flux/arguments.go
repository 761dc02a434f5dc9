package flux

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Arguments are the flags of a controller, by name. Each feature gate has an entry of its own, named by GateFlag.
type Arguments map[string]string

// GateFlag returns the name under which Arguments has a feature gate.
func GateFlag(gate string) string { return "--feature-gates=" + gate }

// ManagerOf returns the container that runs a controller. It is empty if the Deployment is nil.
func ManagerOf(controller *appsv1.Deployment) corev1.Container {
	if controller == nil || len(controller.Spec.Template.Spec.Containers) == 0 {
		return corev1.Container{}
	}
	containers := controller.Spec.Template.Spec.Containers
	return containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "manager" }))]
}

// ArgumentsOf reads the command line of a controller, whose Deployment may be nil.
// As in the controller, the last value of a flag counts, and feature gates add up.
func ArgumentsOf(controller *appsv1.Deployment) Arguments {
	values := Arguments{}
	words := ManagerOf(controller).Args
	for i, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		switch {
		case !strings.HasPrefix(name, "-"):
			continue
		case hasValue:
		case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			value = words[i+1]
		default:
			value = "true"
		}
		if name != "--feature-gates" {
			values[name] = value
			continue
		}
		for setting := range strings.SplitSeq(value, ",") {
			gate, enabled, _ := strings.Cut(setting, "=")
			values[GateFlag(strings.TrimSpace(gate))] = strings.TrimSpace(enabled)
		}
	}
	return values
}

// Bool returns the value of a flag that is on or off, or its default.
func (a Arguments) Bool(name string, byDefault bool) bool {
	on, err := strconv.ParseBool(a[name])
	if err != nil {
		return byDefault
	}
	return on
}

// Gate returns the setting of a feature gate, or its default.
func (a Arguments) Gate(gate string, byDefault bool) bool { return a.Bool(GateFlag(gate), byDefault) }

// The feature gates that fluxstrap reads in several places.
const (
	// StrictGate is kustomize-controller's gate for StrictSubstitution.
	StrictGate = "StrictPostBuildSubstitutions"
	// Helm3Gate keeps helm-controller from the defaults of Helm4.
	Helm3Gate = "UseHelm3Defaults"
	// ObjectIdentityGate lets an object sign in to a cloud as its own ServiceAccount.
	ObjectIdentityGate = "ObjectLevelWorkloadIdentity"
)

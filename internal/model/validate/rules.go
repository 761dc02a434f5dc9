package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// applyRules applies the common rules of built-in kinds that no schema contains. The API server's own code for them
// is in k8s.io/kubernetes, which cannot be imported. lab/validate compares each rule with the real server.
func applyRules(o scan.Object, object runtime.Object, gaps scan.Gaps) (rejected, doubtful []scan.Problem) {
	namespace := o.GetNamespace()
	c := &checker{
		gaps:    gaps,
		isPatch: isMerged(o) || namespace == metav1.NamespaceSystem || strings.HasPrefix(namespace, "openshift-"),
	}
	switch o := object.(type) {
	case *corev1.Pod:
		c.pod(o)
	case *appsv1.Deployment:
		c.deployment(o)
	case *appsv1.StatefulSet:
		c.statefulSet(o)
	case *appsv1.DaemonSet:
		c.workload(o, o.Spec.Selector, &o.Spec.Template)
	case *appsv1.ReplicaSet:
		c.workload(o, o.Spec.Selector, &o.Spec.Template)
	case *batchv1.Job:
		c.job(o)
	case *batchv1.CronJob:
		c.cronJob(o)
	case *autoscalingv2.HorizontalPodAutoscaler:
		c.autoscaler(o.Spec)
	case *policyv1.PodDisruptionBudget:
		c.disruptionBudget(o.Spec)
	case *corev1.Service:
		c.service(o.Spec)
	case *networkingv1.Ingress:
		c.ingress(o.Spec)
	case *networkingv1.NetworkPolicy:
		c.networkPolicy(o.Spec)
	case *corev1.PersistentVolumeClaim:
		c.claim(o.Spec)
	case *corev1.PersistentVolume:
		c.accessModes(o.Spec.AccessModes)
	case *corev1.ConfigMap:
		dataKeys(c, "data", o.Data)
		dataKeys(c, "binaryData", o.BinaryData)
	case *corev1.Secret:
		c.secret(o)
	case *rbacv1.Role:
		c.role(o.Rules, true)
	case *rbacv1.ClusterRole:
		c.role(o.Rules, false)
	case *rbacv1.RoleBinding:
		c.binding(o.RoleRef, o.Subjects, true)
	case *rbacv1.ClusterRoleBinding:
		c.binding(o.RoleRef, o.Subjects, false)
	}
	return c.rejected, c.doubtful
}

// A checker collects the problems of one object.
//
// Flux uses server-side apply, so a manifest may be a part of an object whose rest has another owner. A wrong value
// is wrong in any case. What is missing is a fault only if the manifest is the whole object.
type checker struct {
	gaps scan.Gaps
	// isPatch says that the manifest is marked as a part, or is where the platform's own objects are.
	isPatch bool
	// looksWhole says that the manifest has fields which only the object's creator would write.
	looksWhole bool

	rejected, doubtful []scan.Problem
}

// knows reports whether none of the fields has a hidden value. A rule that reads a second field must ask this.
func (c *checker) knows(fields ...string) bool { return !slices.ContainsFunc(fields, c.gaps.Overlap) }

// rejectIf reports a fault that no other owner can repair.
func (c *checker) rejectIf(broken bool, field, text string) {
	if broken && c.knows(field) {
		c.rejected = append(c.rejected, scan.Problem{Field: field, Text: field + " " + text})
	}
}

// missingIf reports a fault that another owner can repair by adding a field.
func (c *checker) missingIf(broken bool, field, text string) {
	c.rejectIf(broken && c.looksWhole && !c.isPatch, field, text)
}

// doubtIf is missingIf for a field that real clusters are known to fill in.
func (c *checker) doubtIf(broken bool, field, text string) {
	if broken && c.looksWhole && !c.isPatch && c.knows(field) {
		text += ", unless a webhook or another field manager supplies it"
		c.doubtful = append(c.doubtful, scan.Problem{Field: field, Text: field + " " + text})
	}
}

// format applies one of apimachinery's rules to a value, if that is set.
func (c *checker) format(field, value string, rule func(string) []string) {
	if value == "" {
		return
	}
	if reasons := rule(value); len(reasons) > 0 {
		reason, _, _ := strings.Cut(reasons[0], " (e.g. ") // the rest has examples and a regular expression
		c.rejectIf(true, field, "is not valid: "+reason+variableHint(value))
	}
}

// required is format for a value that no other owner can set: it is the key of its list, or the list is atomic.
func (c *checker) required(field, value string, rule func(string) []string) {
	c.rejectIf(value == "", field, "is required")
	c.format(field, value, rule)
}

// unique rejects a name that is in seen, and adds it.
func (c *checker) unique(field, name string, seen map[string]bool) {
	c.rejectIf(name != "" && seen[name], field, "repeats an earlier name")
	seen[name] = true
}

func (c *checker) portNumber(field string, port int32) {
	c.rejectIf(len(validation.IsValidPortNum(int(port))) > 0, field, "must be between 1 and 65535")
}

func (c *checker) labels(field string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		c.required(field+"."+key, key, validation.IsQualifiedName)
		c.format(field+"."+key, labels[key], validation.IsValidLabelValue)
	}
}

// oneOf returns the rule for an enum.
func oneOf(allowed ...string) func(string) []string {
	return func(value string) []string {
		if slices.Contains(allowed, value) {
			return nil
		}
		return []string{"it must be " + strings.Join(allowed, " or ")}
	}
}

func anyText(string) []string { return nil }

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/robfig/cron/v3"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

func (c *checker) pod(pod *corev1.Pod) {
	c.looksWhole = c.hasImage("spec", &pod.Spec)
	c.podSpec("spec", podOf(pod, &pod.Spec))
	c.format("spec.restartPolicy", string(pod.Spec.RestartPolicy), oneOf("Always", "OnFailure", "Never"))
}

func (c *checker) deployment(d *appsv1.Deployment) {
	c.workload(d, d.Spec.Selector, &d.Spec.Template)
	c.rejectIf(ptr.Deref(d.Spec.Replicas, 0) < 0, "spec.replicas", "must not be negative")
	strategy := d.Spec.Strategy
	c.format("spec.strategy.type", string(strategy.Type), oneOf("Recreate", "RollingUpdate"))
	c.rejectIf(strategy.Type == appsv1.RecreateDeploymentStrategyType && strategy.RollingUpdate != nil,
		"spec.strategy.rollingUpdate", "must not be set when the type is Recreate")
}

func (c *checker) statefulSet(s *appsv1.StatefulSet) {
	c.workload(s, s.Spec.Selector, &s.Spec.Template)
	c.rejectIf(ptr.Deref(s.Spec.Replicas, 0) < 0, "spec.replicas", "must not be negative")
	c.format("spec.podManagementPolicy", string(s.Spec.PodManagementPolicy), oneOf("OrderedReady", "Parallel"))
}

// workload checks a kind that keeps the pods of its selector running.
func (c *checker) workload(owner metav1.Object, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	const templateLabels = "spec.template.metadata.labels"
	hasSelector := selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0
	hasLabels, hasImage := len(template.Labels) > 0, c.hasImage("spec.template.spec", &template.Spec)
	// A patch for another owner's workload has at most one of the three.
	c.looksWhole = hasSelector && (hasLabels || hasImage) || hasLabels && hasImage

	c.missingIf(!hasSelector, "spec.selector", "is required")
	if hasSelector && c.knows("spec.selector") {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		c.rejectIf(err != nil, "spec.selector", "is not a valid label selector")
		c.missingIf(err == nil && !parsed.Matches(labels.Set(template.Labels)), templateLabels,
			"do not match spec.selector")
	}
	c.podTemplate("spec.template", owner, template)
	c.format("spec.template.spec.restartPolicy", string(template.Spec.RestartPolicy), oneOf("Always"))
}

func (c *checker) job(job *batchv1.Job) {
	if !ptr.Deref(job.Spec.ManualSelector, false) { // the name then becomes the value of a label
		c.nameLength(job, validation.LabelValueMaxLength)
	}
	c.looksWhole = c.hasImage("spec.template.spec", &job.Spec.Template.Spec)
	c.jobTemplate("spec.template", job, &job.Spec.Template)
}

func (c *checker) cronJob(job *batchv1.CronJob) {
	const at, suffixOfJobs = "spec.jobTemplate.spec.template", 11
	c.nameLength(job, validation.LabelValueMaxLength-suffixOfJobs)
	template := &job.Spec.JobTemplate.Spec.Template
	c.looksWhole = c.hasImage(at+".spec", &template.Spec)
	c.missingIf(job.Spec.Schedule == "", "spec.schedule", "is required")
	c.format("spec.schedule", job.Spec.Schedule, isSchedule)
	c.format("spec.concurrencyPolicy", string(job.Spec.ConcurrencyPolicy), oneOf("Allow", "Forbid", "Replace"))
	c.jobTemplate(at, job, template)
}

func isSchedule(schedule string) []string {
	if strings.Contains(schedule, "TZ") { // a CronJob that has this already may keep it
		return nil
	}
	if _, err := cron.ParseStandard(schedule); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func (c *checker) nameLength(o metav1.Object, most int) {
	c.rejectIf(len(o.GetName()) > most, "metadata.name", fmt.Sprintf("must have at most %d characters", most))
}

func (c *checker) jobTemplate(at string, owner metav1.Object, template *corev1.PodTemplateSpec) {
	c.podTemplate(at, owner, template)
	policy := string(template.Spec.RestartPolicy)
	c.missingIf(policy == "", at+".spec.restartPolicy", "is required, and must be OnFailure or Never")
	c.format(at+".spec.restartPolicy", policy, oneOf("OnFailure", "Never"))
}

func (c *checker) podTemplate(at string, owner metav1.Object, template *corev1.PodTemplateSpec) {
	c.labels(at+".metadata.labels", template.Labels)
	for _, key := range slices.Sorted(maps.Keys(template.Annotations)) {
		c.required(at+".metadata.annotations."+key, strings.ToLower(key), validation.IsQualifiedName)
	}
	c.podSpec(at+".spec", podOf(owner, &template.Spec))
}

// hasImage reports whether any container has an image, which may be hidden.
func (c *checker) hasImage(at string, spec *corev1.PodSpec) bool {
	return !c.knows(at+".containers.image") ||
		slices.ContainsFunc(spec.Containers, func(container corev1.Container) bool { return container.Image != "" })
}

func (c *checker) autoscaler(spec autoscalingv2.HorizontalPodAutoscalerSpec) {
	c.rejectIf(spec.MaxReplicas > 0 && spec.MaxReplicas < ptr.Deref(spec.MinReplicas, 0), "spec.maxReplicas",
		"must not be less than minReplicas")
}

func (c *checker) disruptionBudget(spec policyv1.PodDisruptionBudgetSpec) {
	c.rejectIf(spec.MinAvailable != nil && spec.MaxUnavailable != nil, "spec.maxUnavailable",
		"must not be set together with minAvailable")
}

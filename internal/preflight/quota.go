package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// quotas adds up what the namespace would hold once the rollout is over.
// A dry run cannot: it tries one pod at a time, and none before its ServiceAccount exists.
func quotas(s subject) (findings finding.List) {
	if s.Cluster.Quotas.Err != nil && s.makesPods() {
		return one(finding.CapacityQuota.Unknownf("could not read the namespace's quotas: %v", s.Cluster.Quotas.Err))
	}
	for _, quota := range s.Cluster.Quotas.Value {
		var excess []string
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			var growth resource.Quantity
			for _, w := range s.newPods() {
				for range plan.Replicas(w) {
					growth.Add(charge(quota, name, w.Deployment.Spec.Template.Spec))
				}
			}
			for _, pod := range s.freedPods() {
				growth.Sub(charge(quota, name, pod.Spec))
			}
			hard, total := quota.Spec.Hard[name], quota.Status.Used[name].DeepCopy()
			if total.Add(growth); growth.Sign() > 0 && total.Cmp(hard) > 0 {
				excess = append(excess, fmt.Sprintf("%s would be %s, and the quota is %s", name, &total, &hard))
			}
		}
		if excess != nil {
			findings = append(findings, finding.CapacityQuota.Failf("ResourceQuota %s has no room for the controllers", quota.Name).With(excess...).
				Fixf("increase the quota, use a smaller --profile, or patch the controllers' limits, "+
					"which are 1 CPU and 1Gi each"))
		}
	}
	return findings
}

// charge returns how much of one of a quota's resources a pod takes.
func charge(quota *corev1.ResourceQuota, name corev1.ResourceName, spec corev1.PodSpec) resource.Quantity {
	pod := &corev1.Pod{Spec: spec}
	switch limit, isLimit := strings.CutPrefix(string(name), "limits."); {
	case !inScope(quota, spec):
		return resource.Quantity{}
	case name == corev1.ResourcePods || name == "count/pods":
		return resource.MustParse("1")
	case isLimit:
		return helpers.PodLimits(pod, helpers.PodResourcesOptions{})[corev1.ResourceName(limit)]
	}
	return helpers.PodRequests(pod, helpers.PodResourcesOptions{})[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
}

// inScope knows Flux's pods: they request resources, and have no deadline.
func inScope(quota *corev1.ResourceQuota, pod corev1.PodSpec) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	if quota.Spec.ScopeSelector != nil {
		scopes = slices.Clone(quota.Spec.ScopeSelector.MatchExpressions)
	}
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		if scope.ScopeName != corev1.ResourceQuotaScopePriorityClass {
			return scope.ScopeName != corev1.ResourceQuotaScopeNotTerminating && scope.ScopeName != corev1.ResourceQuotaScopeNotBestEffort
		}
		matches := slices.Contains(scope.Values, pod.PriorityClassName) || len(scope.Values) == 0 && pod.PriorityClassName != ""
		return matches != (scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpExists)
	})
}

func limitRanges(s subject) (findings finding.List) {
	for _, limits := range s.Cluster.LimitRanges.Value {
		var breaches []string
		for _, w := range s.newPods() {
			for _, item := range limits.Spec.Limits {
				for _, resources := range governed(item.Type, w.Deployment.Spec.Template.Spec) {
					for _, breach := range breachesOf(item, resources) {
						breaches = append(breaches, w.Deployment.Name+": "+breach)
					}
				}
			}
		}
		if breaches != nil {
			findings = append(findings, finding.CapacityLimits.Failf("LimitRange %s would reject the controllers' pods", limits.Name).
				With(finding.First(4, unique(breaches))...).
				Fixf("change the LimitRange, or patch the controllers' resources to comply with it"))
		}
	}
	return findings
}

func governed(limitType corev1.LimitType, spec corev1.PodSpec) (all []corev1.ResourceRequirements) {
	switch pod, options := (&corev1.Pod{Spec: spec}), (helpers.PodResourcesOptions{}); limitType {
	case corev1.LimitTypePod:
		all = append(all, corev1.ResourceRequirements{Requests: helpers.PodRequests(pod, options), Limits: helpers.PodLimits(pod, options)})
	case corev1.LimitTypeContainer:
		for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			all = append(all, container.Resources)
		}
	}
	return all
}

// breachesOf judges only the values that are set: the LimitRange's defaults fill the others.
func breachesOf(item corev1.LimitRangeItem, resources corev1.ResourceRequirements) (breaches []string) {
	for name, least := range item.Min {
		if request, set := resources.Requests[name]; set && request.Cmp(least) < 0 {
			breaches = append(breaches, fmt.Sprintf("%s request %s is below the minimum of %s", name, &request, &least))
		}
	}
	for name, limit := range resources.Limits {
		if most, set := item.Max[name]; set && limit.Cmp(most) > 0 {
			breaches = append(breaches, fmt.Sprintf("%s limit %s is above the maximum of %s", name, &limit, &most))
		}
		ratio, set := item.MaxLimitRequestRatio[name]
		if request := resources.Requests[name]; set && !request.IsZero() && limit.AsApproximateFloat64() > ratio.AsApproximateFloat64()*request.AsApproximateFloat64()*1.000001 {
			breaches = append(breaches, fmt.Sprintf("%s limit %s is over %s times the request %s", name, &limit, &ratio, &request))
		}
	}
	return breaches
}

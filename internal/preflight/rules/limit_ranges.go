package rules

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/resource"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// LimitRanges checks the controllers' pods against each LimitRange.
func (Catalog) LimitRanges() Rule {
	return Rule{IDs: []finding.ID{finding.CapacityLimits}, For: Install, Needs: Cluster, Run: limitRanges}
}

func limitRanges(p *Pass) (findings finding.List) {
	for _, limits := range p.Cluster.LimitRanges.Value {
		var breaches []string
		for _, w := range newPods(p) {
			for _, item := range limits.Spec.Limits {
				for _, resources := range governed(item.Type, w.Deployment.Spec.Template.Spec) {
					for _, breach := range breachesOf(item, resources) {
						breaches = append(breaches, w.Deployment.Name+": "+breach)
					}
				}
			}
		}
		if breaches != nil {
			findings = append(findings, finding.CapacityLimits.
				Failf("LimitRange %s would reject the controllers' pods", limits.Name).
				With(finding.First(4, unique(breaches))...).
				Fixf("change the LimitRange, or patch the controllers' resources to comply with it"))
		}
	}
	return findings
}

func governed(limitType corev1.LimitType, spec corev1.PodSpec) (all []corev1.ResourceRequirements) {
	switch pod, options := (&corev1.Pod{Spec: spec}), (helpers.PodResourcesOptions{}); limitType {
	case corev1.LimitTypePod:
		all = append(all,
			corev1.ResourceRequirements{Requests: helpers.PodRequests(pod, options), Limits: helpers.PodLimits(pod, options)})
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
		if request := resources.Requests[name]; set && !request.IsZero() &&
			limit.AsApproximateFloat64() > ratio.AsApproximateFloat64()*request.AsApproximateFloat64()*1.000001 {
			breaches = append(breaches,
				fmt.Sprintf("%s limit %s is over %s times the request %s", name, &limit, &ratio, &request))
		}
	}
	return breaches
}

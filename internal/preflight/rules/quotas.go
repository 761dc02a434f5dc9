package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Quotas checks that each ResourceQuota has room for the controllers' pods.
func (Catalog) Quotas() Rule {
	return Rule{IDs: []finding.ID{finding.CapacityQuota}, For: Install, Needs: Cluster, Run: quotas}
}

func quotas(p *Pass) (findings finding.List) {
	if p.Cluster.Quotas.Err != nil && makesPods(p) {
		return one(finding.CapacityQuota.Unknownf("could not read the namespace's quotas: %v", p.Cluster.Quotas.Err))
	}
	for _, quota := range p.Cluster.Quotas.Value {
		var excess []string
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			var growth resource.Quantity
			for _, w := range newPods(p) {
				for range sizing.Replicas(w) {
					growth.Add(charge(quota, name, w.Deployment.Spec.Template.Spec))
				}
			}
			for _, pod := range freedPods(p) {
				growth.Sub(charge(quota, name, pod.Spec))
			}
			hard, total := quota.Spec.Hard[name], quota.Status.Used[name].DeepCopy()
			if total.Add(growth); growth.Sign() > 0 && total.Cmp(hard) > 0 {
				excess = append(excess, fmt.Sprintf("%s would be %s, and the quota is %s", name, &total, &hard))
			}
		}
		if excess != nil {
			findings = append(findings, finding.CapacityQuota.
				Failf("ResourceQuota %s has no room for the controllers", quota.Name).With(excess...).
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
	requests := helpers.PodRequests(pod, helpers.PodResourcesOptions{})
	return requests[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
}

// inScope knows Flux's pods: they request resources, and have no deadline.
func inScope(quota *corev1.ResourceQuota, pod corev1.PodSpec) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	if quota.Spec.ScopeSelector != nil {
		scopes = slices.Clone(quota.Spec.ScopeSelector.MatchExpressions)
	}
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes,
			corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		if scope.ScopeName != corev1.ResourceQuotaScopePriorityClass {
			return scope.ScopeName != corev1.ResourceQuotaScopeNotTerminating &&
				scope.ScopeName != corev1.ResourceQuotaScopeNotBestEffort
		}
		matches := slices.Contains(scope.Values, pod.PriorityClassName) ||
			len(scope.Values) == 0 && pod.PriorityClassName != ""
		return matches != (scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpExists)
	})
}

// freedPods returns the pods that make way for the new ones.
func freedPods(p *Pass) []*corev1.Pod {
	var replaced []string
	for _, w := range newPods(p) {
		replaced = append(replaced, w.Running...)
	}
	dropped := flux.Sorted(p.Plan.Dropped)
	return slices.DeleteFunc(slices.Clone(p.Install.Pods), func(pod *corev1.Pod) bool {
		return !slices.Contains(replaced, pod.Name) && !slices.Contains(dropped, pod.Labels["app"])
	})
}

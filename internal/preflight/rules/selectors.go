package rules

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Selectors finds each Service that misses the pods of its workload, or their port.
func (Catalog) Selectors() Rule {
	return Rule{IDs: []finding.ID{finding.BuildReference}, For: Check, Needs: Tree, Run: selectors}
}

func selectors(p *Pass) (findings finding.List) {
	e := whatExists(p)
	byNamespace := map[string][]scan.Object{}
	for _, o := range e.all {
		if len(podLabels(o)) > 0 {
			byNamespace[o.GetNamespace()] = append(byNamespace[o.GetNamespace()], o)
		}
	}
	for _, service := range p.Tree.Objects() {
		if service.GetKind() != kindService {
			continue
		}
		selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
		if len(selector) == 0 || isHidden(labels.Set(selector).String()) {
			continue
		}
		candidates := byNamespace[service.GetNamespace()]
		selected := kube.Where(candidates, func(o scan.Object) bool { return maySelect(selector, podLabels(o)) })
		if len(selected) > 0 {
			findings = append(findings, missedPorts(p, service, selected)...)
			continue
		}
		// The pods of a chart or an operator are not known, so only the workload's name shows what was meant.
		isClosed := len(e.makers[service.GetNamespace()]) == 0 && !e.incomplete
		meant := kube.Where(candidates, func(o scan.Object) bool {
			return o.GetName() == service.GetName() || isClosed && sameFolder(o, service)
		})
		if len(meant) > 0 {
			at := p.Field(service, "spec.selector")
			findings = append(findings, finding.BuildReference.Warnf("%s selects no pod", service.Ref()).
				With("its selector is "+labels.Set(selector).String(),
					fmt.Sprintf("the pods of %s have the labels %s", meant[0].Ref(), podLabels(meant[0]))).
				At(at.File, at.Line).Fixf("correct spec.selector, or the labels of the pods"))
		}
	}
	return findings
}

func podLabels(o scan.Object) labels.Set {
	if !slices.Contains(strings.Fields(workloads), o.GetKind()) {
		return nil
	}
	if o.GetKind() == "Pod" {
		return o.GetLabels()
	}
	set, _, _ := unstructured.NestedStringMap(o.Object, "spec", "template", "metadata", "labels")
	return set
}

// maySelect accepts a hidden value, and the labels that Kubernetes adds to the pods of a StatefulSet.
func maySelect(selector, pod labels.Set) bool {
	for key, value := range selector {
		isAdded := key == "statefulset.kubernetes.io/pod-name" || key == "apps.kubernetes.io/pod-index"
		if pod[key] != value && !isHidden(pod[key]) && !isAdded {
			return false
		}
	}
	return true
}

// missedPorts reports the target ports that the pods do not have. A container can listen on a port that it does
// not declare, so a number counts only if the Service reaches none of the declared ones.
func missedPorts(p *Pass, service scan.Object, selected []scan.Object) (findings finding.List) {
	var declared []string
	for _, o := range selected {
		for _, container := range mapsAt(o, "spec.**.containers[]") {
			if container["ports"] == nil {
				return nil
			}
		}
		for _, port := range mapsAt(o, "spec.**.ports[]") {
			if partAt(port, "containerPort") == "" || isHidden(textAt(port, "name")) {
				return nil
			}
			declared = append(declared, partAt(port, "containerPort"), textAt(port, "name"))
		}
	}
	declared = unique(kube.Where(declared, func(port string) bool { return port != "" }))
	ports := mapsAt(service, "spec.ports[]")
	reachesOne := slices.ContainsFunc(ports, func(port map[string]any) bool {
		return slices.Contains(declared, targetPort(port))
	})
	for i, port := range ports {
		wanted, isName := targetPort(port), textAt(port, "targetPort") != ""
		if wanted == "" || len(declared) == 0 || slices.Contains(declared, wanted) || reachesOne && !isName {
			continue
		}
		at := p.Field(service, fmt.Sprintf("spec.ports[%d].targetPort", i))
		findings = append(findings, finding.BuildReference.
			Warnf("%s sends traffic to port %s, which its pods do not declare", service.Ref(), wanted).
			With(fmt.Sprintf("the ports of %s are: %s", selected[0].Ref(), strings.Join(declared, ", "))).
			At(at.File, at.Line).Fixf("correct targetPort, or the port of the container"))
	}
	return findings
}

func targetPort(port map[string]any) string {
	if port["targetPort"] == nil {
		return partAt(port, "port")
	}
	return partAt(port, "targetPort")
}

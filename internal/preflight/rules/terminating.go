package rules

import (
	"fmt"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// Terminating finds a namespace or a CRD of Flux's that is being deleted.
func (Catalog) Terminating() Rule {
	return Rule{
		IDs:   []finding.ID{finding.ClusterTerminating},
		For:   Install | Doctor,
		Needs: Cluster,
		Run:   terminating,
	}
}

func terminating(p *Pass) (findings finding.List) {
	const fix = "run again when it is gone; if it is stuck, remove its finalizers, " +
		"once you are sure that nothing needs them"
	holders := func(keep func(kind, namespace string) bool) (names []string) {
		for _, o := range p.Cluster.Objects.Value {
			if len(o.GetFinalizers()) > 0 && keep(o.GetKind(), o.GetNamespace()) {
				names = append(names,
					fmt.Sprintf("%s has the finalizers %s", ssautils.FmtUnstructured(o),
						strings.Join(o.GetFinalizers(), ", ")))
			}
		}
		return finding.First(5, names)
	}
	if namespace := p.Cluster.Namespace.Value; namespace != nil && namespace.DeletionTimestamp != nil {
		f := finding.ClusterTerminating.Failf("namespace %s is being deleted", namespace.Name).Fixf(fix)
		for _, c := range namespace.Status.Conditions {
			if c.Status == corev1.ConditionTrue {
				f = f.With(c.Message)
			}
		}
		findings = append(findings, f.With(holders(func(_, in string) bool { return in == namespace.Name })...))
	}
	for _, crd := range p.Cluster.CRDs.Value {
		if crd.DeletionTimestamp != nil {
			findings = append(findings, finding.ClusterTerminating.Failf("CRD %s is being deleted", crd.Name).
				With(holders(func(kind, _ string) bool { return kind == crd.Spec.Names.Kind })...).Fixf(fix))
		}
	}
	return findings
}

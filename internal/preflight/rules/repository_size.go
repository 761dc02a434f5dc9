package rules

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// RepositorySize compares a checkout with source-controller's memory limit. The controller keeps several copies of a
// fetch in memory.
func (Catalog) RepositorySize() Rule {
	return Rule{
		IDs:   []finding.ID{finding.RepoSize},
		For:   Install | Doctor,
		Needs: Repository,
		Run:   repositorySize,
	}
}

func repositorySize(p *Pass) finding.List {
	for _, w := range p.Plan.Pods.Workloads(p.Plan.Choice) {
		limit := w.Deployment.Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory]
		size := p.Plan.Commit.Base.Size()
		if w.Deployment.Name == flux.Source && !limit.IsZero() && size > limit.Value()/4 {
			return one(finding.RepoSize.
				Warnf("a checkout has %s, so source-controller may exceed its memory limit of %s",
					memory(size), &limit).
				Fixf("fetch less with --sparse-checkout, or raise the limit with a patch"))
		}
	}
	return nil
}

package rules

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Suspended finds a sync that someone has stopped.
func (Catalog) Suspended() Rule {
	return Rule{
		IDs:   []finding.ID{finding.SyncSuspended},
		For:   Install | Doctor | Rotate | Verify,
		Needs: Cluster,
		Run:   suspended,
	}
}

func suspended(p *Pass) (findings finding.List) {
	const fix = "someone suspended it on purpose; when it is safe to continue, run: flux resume %s %s -n %s"
	if root := p.Install.Root; root != nil && root.Spec.Suspend && !kube.SuspendedByFluxstrap(root) {
		findings = append(findings, finding.SyncSuspended.Failf("Kustomization %s is suspended", root.Name).
			Fixf(fix, "kustomization", root.Name, root.Namespace))
	}
	if source := p.Install.Source; source != nil && source.Spec.Suspend {
		findings = append(findings, finding.SyncSuspended.Failf("%s %s is suspended", source.Kind, source.Name).
			Fixf(fix, "source git", source.Name, source.Namespace))
	}
	// Only install resumes a root that an unfinished run has suspended.
	if root := p.Install.Root; root != nil && kube.SuspendedByFluxstrap(root) && p.Command != Install {
		findings = append(findings, finding.SyncSuspended.
			Failf("Kustomization %s is suspended, by a run of fluxstrap that did not finish", root.Name).
			Fixf("run that command again, or fluxstrap install"))
	}
	return findings
}

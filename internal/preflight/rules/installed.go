package rules

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// Installed checks that there is a sync to work on, and that it is the one that the user named, if any.
func (Catalog) Installed() Rule {
	return Rule{
		IDs:   []finding.ID{finding.FluxInstalled, finding.SyncTarget},
		For:   Doctor | Rotate | Uninstall | Verify,
		Needs: Cluster,
		Run:   installed,
	}
}

func installed(p *Pass) finding.List {
	in := &p.Install
	switch {
	case p.Command == Uninstall: // it also removes what is left of a Flux
	case in.Root == nil:
		return one(finding.FluxInstalled.Failf("there is no Kustomization in namespace %s, so Flux syncs nothing",
			in.Namespace).
			Fixf("run fluxstrap install; if Flux runs somewhere else, set --context and --namespace"))
	case in.Source == nil:
		return one(finding.FluxInstalled.Failf("Kustomization %s refers to %s, which does not exist", in.Root.Name,
			in.Root.Spec.SourceRef.String()).
			Fixf("run fluxstrap install --repo OWNER/NAME to restore it"))
	}
	return sameTarget(p)
}

// sameTarget refuses to work on a cluster that follows another repository, branch or path than the user specified.
func sameTarget(p *Pass) finding.List {
	source, root := p.Install.Source, p.Install.Root
	otherRepo := source != nil && !p.Config.Source.IsZero() && !p.Target.Is(source.Spec.URL)
	otherBranch := source != nil && p.Config.Branch != "" &&
		!slices.Contains([]string{"", p.Config.Branch}, render.Branch(source))
	if otherRepo || otherBranch || root != nil && p.Target.Path != render.Path(root) {
		return one(otherTarget(p, p.Target.Path).
			Fixf("check the context; to use the cluster's own repository, branch and path, leave those options out"))
	}
	return nil
}

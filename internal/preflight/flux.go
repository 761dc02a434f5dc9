package preflight

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

func fluxVersion(s subject) finding.List {
	have, wanted := s.plan.Installed.Components, s.plan.Components.Version
	switch {
	case have != nil && flux.Older(wanted, have.Version):
		origin := s.Config.Origin("version")
		if s.Config.Version == "" {
			origin = s.Config.Origin("flux-binary")
		}
		return one(finding.FluxDowngrade.Failf("%s asks for Flux %s, but %s is installed", origin, wanted, have.Version).
			Fixf("raise or remove that version; to go back on purpose, add --allow %s", finding.FluxDowngrade))
	case flux.Minor(wanted) > flux.Minor(flux.DefaultVersion) && s.plan.Edits[s.plan.Layout.File(render.ComponentsFile)] != nil && s.Config.FluxBinary == "":
		return one(finding.FluxVersion.Warnf("Flux %s is newer than the generator built into fluxstrap (%s)", wanted, flux.DefaultVersion).
			Fixf("update fluxstrap, or let that version's own CLI write the file with --flux-binary"))
	}
	return nil
}

// foreign keeps fluxstrap from fighting another manager, or a second Flux, over the same CRDs.
func foreign(s subject) finding.List {
	var parts []metav1.Object
	for _, d := range s.Cluster.Controllers {
		if !slices.Contains(flux.Core(), d.Name) {
			continue
		}
		if d.Namespace != s.Install.Namespace && len(s.Install.Deployments) == 0 {
			return one(finding.FluxForeign.Failf("Flux runs in namespace %s, not %s", d.Namespace, s.Install.Namespace).Fixf("add --namespace %s", d.Namespace))
		}
		parts = append(parts, d)
	}
	for _, crd := range s.Cluster.CRDs.Value {
		parts = append(parts, crd)
	}
	for _, part := range parts {
		// What Flux applies from Git may carry any label that the user's build adds.
		if manager := part.GetLabels()[flux.ManagedByLabel]; manager != "" && manager != "flux" && part.GetLabels()[flux.OwnerNameLabel] == "" {
			return one(finding.FluxForeign.Failf("this Flux is managed by %s, as the labels of %s say", manager, part.GetName()).
				Fixf("keep managing it there (doctor and verify work with it); or stop that tool, and take it over with --force"))
		}
	}
	return nil
}

// drift compares Flux's own objects with Git.
func drift(s subject) finding.List {
	var drifted []string
	var unseen error
	for _, o := range s.plan.Changed() {
		switch {
		case o.Err != nil:
			unseen = o.Err
		case o.Live == nil:
			drifted = append(drifted, o.String()+" is missing")
		default:
			drifted = append(drifted, o.String()+" differs")
		}
	}
	switch {
	case s.plan.Scan == nil || s.plan.Scan.Root.Objects == nil:
		return one(finding.FluxDrift.Unknownf("the cluster was not compared with Git, whose build is not at hand"))
	case drifted != nil:
		return one(finding.FluxDrift.Warnf("Flux's objects in the cluster are not as Git describes them").With(first(10, drifted)...).Fixf("fluxstrap install mends them"))
	case unseen != nil:
		return one(finding.FluxDrift.Unknownf("some of Flux's objects could not be compared with Git: %v", unseen))
	}
	return one(finding.FluxDrift.Passf("Flux's objects are as Git describes them"))
}

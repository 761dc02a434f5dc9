package rules

import (
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// FluxVersion refuses a downgrade, and warns of a release that is too old or too new.
func (Catalog) FluxVersion() Rule {
	return Rule{
		IDs: []finding.ID{finding.FluxDowngrade, finding.FluxVersion},
		For: Install | Doctor,
		Run: fluxVersion,
	}
}

func fluxVersion(p *Pass) finding.List {
	if p.Command == Doctor {
		return runningVersion(p)
	}
	installed, running, wanted := p.Plan.Installed.Version(), p.Install.Version(), p.Plan.Components.Version
	origin := p.Config.Origin("version")
	if p.Config.Version == "" {
		origin = p.Config.Origin("flux-binary")
	}
	switch {
	case p.Plan.Operator != nil &&
		(!p.Plan.Installs() || p.Plan.Operator.Described.Spec.Distribution.Version != strings.TrimPrefix(wanted, "v")):
		return nil // only the operator knows which version it selects
	case p.Plan.Rollback != nil:
		return supported(wanted)
	case flux.Older(wanted, installed):
		return one(finding.FluxDowngrade.Failf("%s asks for Flux %s, but %s is installed", origin, wanted, installed).
			Fixf("increase or remove that version; to take back an upgrade, use --rollback; "+
				"for another downgrade, add --allow %s", finding.FluxDowngrade))
	case flux.OlderMinor(wanted, running) && !flux.Has(wanted, flux.ExactFiles):
		return one(finding.FluxDowngrade.Failf("this run would install Flux %s, but %s is running", wanted, running).
			Fixf("add --version %s; to go back on purpose, add --allow %s", running, finding.FluxDowngrade))
	case flux.NewerThanKnown(wanted) && p.Config.FluxBinary == "" &&
		p.Plan.Commit.Edits[p.Plan.Layout.File(render.ComponentsFile)] != nil:
		return one(finding.FluxVersion.
			Warnf("Flux %s is newer than the generator built into fluxstrap (%s)", wanted, flux.DefaultVersion).
			Fixf("update fluxstrap, or let that version's own CLI write the file with --flux-binary"))
	case !p.Plan.Installs():
		return nil
	}
	return supported(wanted)
}

func supported(version string) finding.List {
	if !flux.OutOfSupport(version) {
		return nil
	}
	return one(finding.FluxVersion.Warnf("Flux %s is out of support, and gets no security fixes", version).
		Fixf("upgrade it with: fluxstrap install --version latest"))
}

// runningVersion is for doctor, which judges the Flux that runs.
func runningVersion(p *Pass) finding.List {
	running, inGit := p.Install.Version(), p.Plan.Installed.Version()
	findings := supported(running)
	if running != "" && inGit != "" && running != inGit {
		fix := "run fluxstrap install, which finishes an upgrade"
		if flux.Older(inGit, running) {
			fix = "run fluxstrap install --rollback, which finishes the way back"
		}
		findings = append(findings,
			finding.FluxVersion.Warnf("Flux %s is running, but Git describes %s", running, inGit).Fixf("%s", fix))
	}
	return findings
}

package preflight

import (
	"fmt"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/upgrade"
)

func fluxVersion(s subject) finding.List {
	installed, running, wanted := s.plan.Installed.Version(), s.Install.Version(), s.plan.Components.Version
	origin := s.Config.Origin("version")
	if s.Config.Version == "" {
		origin = s.Config.Origin("flux-binary")
	}
	switch {
	case flux.Older(wanted, installed):
		return one(finding.FluxDowngrade.Failf("%s asks for Flux %s, but %s is installed", origin, wanted, installed).
			Fixf("increase or remove that version; to downgrade on purpose, add --allow %s", finding.FluxDowngrade))
	case flux.OlderMinor(wanted, running) && flux.Older(wanted, flux.FirstExactVersion):
		return one(finding.FluxDowngrade.Failf("this run would install Flux %s, but %s is running", wanted, running).
			Fixf("add --version %s; to go back on purpose, add --allow %s", running, finding.FluxDowngrade))
	case flux.OlderMinor(flux.DefaultVersion, wanted) && s.Config.FluxBinary == "" &&
		s.plan.Commit.Edits[s.plan.Layout.File(render.ComponentsFile)] != nil:
		return one(finding.FluxVersion.
			Warnf("Flux %s is newer than the generator built into fluxstrap (%s)", wanted, flux.DefaultVersion).
			Fixf("update fluxstrap, or let that version's own CLI write the file with --flux-binary"))
	case !s.plan.Rendered:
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
func runningVersion(s subject) finding.List {
	running, inGit := s.Install.Version(), s.plan.Installed.Version()
	findings := supported(running)
	if running != "" && inGit != "" && running != inGit {
		findings = append(findings, finding.FluxVersion.Warnf("Flux %s is running, but Git describes %s", running, inGit).
			Fixf("run fluxstrap install, which finishes an upgrade"))
	}
	return findings
}

// storedVersions refuses a migration that would go back to an older API, or that would drop a field.
func storedVersions(s subject) (findings finding.List) {
	target := upgrade.APIsOf(s.plan.CRDs())
	var lost []string
	for _, m := range s.plan.Upgrade.Migrations {
		stored, next := m.From().Version, upgrade.StorageVersion(m.Next)
		if m.Removes(stored) && upgrade.Newer(stored, next) {
			findings = append(findings, finding.CRDStoredVersions.
				Failf("%s stores its objects as %s, which Flux %s does not know", m.Live.Name, stored,
					s.plan.Components.Version).
				Fixf("this is a downgrade: specify the version of Flux that installed this CRD, or a later one"))
		} else if stored != next {
			lost = append(lost, lostFields(target, m.Objects)...)
		}
	}
	if lost != nil {
		findings = append(findings, finding.CRDStoredVersions.
			Failf("objects in the cluster have fields that Flux %s lacks", s.plan.Components.Version).
			With(finding.First(20, lost)...).Fixf("remove or replace these fields where the objects come from, and run again"))
	}
	return findings
}

func lostFields(target upgrade.APIs, objects []*unstructured.Unstructured) (lines []string) {
	for _, o := range objects {
		converted, err := upgrade.ConvertFields(o)
		if err != nil {
			lines = append(lines, fmt.Sprintf("%s: %v", ssautils.FmtUnstructured(o), err))
		} else if fields := target.Lost(converted); fields != nil {
			lines = append(lines, ssautils.FmtUnstructured(o)+": "+strings.Join(fields, ", "))
		}
	}
	return lines
}

// upgradeEffects says what an upgrade does that its steps do not show.
func upgradeEffects(s subject) (findings finding.List) {
	u, version := &s.plan.Upgrade, s.plan.Components.Version
	if u.Stalled != nil {
		findings = append(findings, finding.FluxUpgrade.
			Failf("objects from outside this repository use what Flux %s removes, so their owners would stop syncing", version).
			With(finding.First(20, u.Stalled)...).
			Fixf("update them where they come from, and run again (a Helm release may need `helm mapkubeapis`); "+
				"to upgrade first, add --allow %s", finding.FluxUpgrade))
	}
	if u.Outside != nil {
		findings = append(findings, finding.FluxUpgrade.
			Warnf("these objects come from outside this repository, and were written with what Flux %s removes", version).
			With(finding.First(20, u.Outside)...).
			Fixf("they are migrated and keep working; update them where they come from, or the next apply of them fails"))
	}
	if u.Revived != nil {
		findings = append(findings, finding.FluxUpgrade.
			Failf("the installed Flux ignores these fields, and after the upgrade they would change your objects").
			With(u.Revived...).
			Fixf("remove them, and run again; if you want their effect, add --allow %s", finding.FluxUpgrade))
	}
	if releases := withoutHistory(u.Migrations); releases != nil && !flux.Older(version, "v2.8.0") {
		findings = append(findings, finding.FluxUpgrade.
			Warnf("helm-controller will run one `helm upgrade` for each of these releases, to take them over").
			With(finding.First(10, releases)...).
			Fixf("nothing is uninstalled, but upgrade hooks run; suspend a HelmRelease to choose the time yourself"))
	}
	if u.StopsFlux && s.proposes() {
		findings = append(findings, finding.SyncAhead.
			Warnf("the running Flux may not be able to apply the merged commit, and then applies no later one").
			Fixf("run this command again after the merge, or add --wait; the workloads keep running meanwhile"))
	}
	return findings
}

// withoutHistory lists the installed HelmReleases that have the status of v2beta1. From Flux 2.8, that is not read.
func withoutHistory(migrations []plan.Migration) (names []string) {
	for _, m := range migrations {
		for _, o := range m.Objects {
			revision, _, _ := unstructured.NestedInt64(o.Object, "status", "lastReleaseRevision")
			history, _, _ := unstructured.NestedSlice(o.Object, "status", "history")
			if revision > 0 && len(history) == 0 {
				names = append(names, ssautils.FmtUnstructured(o))
			}
		}
	}
	return names
}

// unlessPlanned leaves out the findings of a check that planning has already failed, with more detail.
func unlessPlanned(id finding.ID, c check) check {
	return func(s subject) finding.List {
		hasID := func(f finding.Finding) bool { return f.ID == id }
		if slices.ContainsFunc(s.plan.Findings, hasID) {
			return slices.DeleteFunc(c(s), hasID)
		}
		return c(s)
	}
}

package rules

import (
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Rollback says before an upgrade or a takeover what cannot be taken back, and says it again in the rollback.
func (Catalog) Rollback() Rule {
	return Rule{IDs: []finding.ID{finding.FluxRollback}, For: Install, Needs: Cluster | Files, Run: rollback}
}

func rollback(p *Pass) finding.List {
	from, to := p.Versions.From, p.Versions.To
	switch tool := p.Plan.Takeover.Tool; {
	case p.Plan.Rollback != nil:
		return describeRollback(p)
	case p.Plan.Takeover.Instance != nil:
		return one(finding.FluxRollback.
			Passf("install --force --rollback-to, with this run's backup, gives Flux back to the operator"))
	case tool != "":
		return one(finding.FluxRollback.Passf("the takeover from %s cannot be taken back", tool))
	case !flux.Older(from, to):
		return nil
	case p.Plan.Installed.Objects == nil:
		return one(finding.FluxRollback.Passf("this upgrade cannot be taken back, because Git has no files of Flux %s", from))
	case p.Plan.WayBack() == "":
		return one(finding.FluxRollback.Passf("this upgrade cannot be taken back, because Flux %s is too old", from))
	}
	return one(finding.FluxRollback.Passf("install --rollback goes back to Flux %s", p.Plan.WayBack()).
		With(irreversible(p, from, to)...))
}

// irreversible lists what an upgrade leaves behind.
func irreversible(p *Pass, older, newer string) (lines []string) {
	releases, _ := kube.OfKind(p.Cluster.Objects.Value, helmv2.HelmReleaseKind)
	if len(releases) > 0 && flux.OlderMinor(older, newer) {
		lines = append(lines, "not taken back: the installs and upgrades of Helm releases that run in between")
	}
	isOutside := func(o *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(p.Tree.Objects(), func(built scan.Object) bool { return built.Ref() == scan.RefOf(o) })
	}
	for _, m := range p.Plan.Upgrade.Migrations {
		for _, o := range m.Objects {
			if converted, _ := upgrade.ConvertFields(o); converted != o && isOutside(o) {
				lines = append(lines, "not taken back: the converted fields of "+scan.RefOf(o).String()+", which mean the same")
			}
		}
	}
	return first(p, 10, lines)
}

func describeRollback(p *Pass) finding.List {
	back, version := p.Plan.Rollback, p.Plan.Components.Version
	f := finding.FluxRollback.Passf("Git describes Flux %s already, so no commit is reverted", version)
	if back.Reverted != nil {
		var commits []string
		for _, commit := range back.Reverted {
			commits = append(commits, commit[:7])
		}
		f = finding.FluxRollback.
			Passf("the upgrade in commit %s is reverted, and all other changes stay", strings.Join(commits, ", ")).
			With(irreversible(p, version, p.Plan.Installed.Version())...)
	}
	for _, file := range back.Kept {
		f = f.With("not taken back: the conversion of " + file + ", which has changed since or which another cluster reads")
	}
	findings := one(f)
	if asked := p.Config.Version; p.Config.InFile("version") && asked != version {
		findings = append(findings, finding.FluxRollback.
			Warnf("%s still asks for Flux %s", p.Config.Origin("version"), asked).
			Fixf("set it to %s, or the next install upgrades again", version))
	}
	return findings
}

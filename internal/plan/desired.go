package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

const releaseFix = "check --version, or get the manifests from somewhere else with --manifests or --flux-binary"

// Desired is what the cluster and the repository will have after the run.
type Desired struct {
	Layout     render.Layout
	Components install.Options
	Choice     sizing.Choice
	Setup      render.Setup
	Build

	// Inputs are the Secrets and ConfigMaps that are not in Git. Variables are the environment variables read for them.
	Inputs    []*Object
	Variables []string
	// Dropped are the controllers that are removed.
	Dropped []string
	// Reset are the keys of the installed options that an authoritative config returns to their defaults.
	Reset []string
	// Moves says that the cluster follows another repository, branch or path now.
	Moves bool

	Upgrade  Upgrade
	Takeover Takeover
	// Prerequisites are installed before Flux, in this order.
	Prerequisites []*Prerequisite
	// Operator is nil unless the Flux Operator runs Flux.
	Operator *Operator
}

// desire chooses the controllers, and renders and builds the files for them.
func (p *planner) desire(ctx context.Context) error {
	version, err := p.read.Named(ctx)
	if err != nil {
		p.note(finding.FluxRelease.Failf("%v", err).Fixf(releaseFix))
	}
	p.settleUnset()
	var installed *sizing.Choice
	if p.Installed.Components != nil {
		installed = new(p.Choice)
	}
	choice, added := sizing.Start(p.cfg.Sizing, installed)
	if len(added) > 0 {
		p.note(finding.FluxProfile.Passf("added %s, because another controller needs its CRDs",
			flux.Short(added)))
	}
	p.Components = render.WithComponents(p.Components, p.cfg.Components)
	p.Components.Version, p.Components.Components = cmp.Or(version, p.Components.Version), choice.Components
	p.detectPlatform()
	p.Moves = p.state.Repo.Head.Err == nil && moves(p.state)

	// Without the repository, a running install would be rendered without the user's patches.
	repoUnreadableAndNothingToChange := p.state.Repo.Head.Err != nil && p.cfg.Size == "" && p.sameComponents()
	if p.Findings.Err() != nil || !p.installable() || repoUnreadableAndNothingToChange {
		return p.buildAsIs(ctx)
	}
	p.planSync(ctx)
	if err := errors.Join(p.planSetup(), p.planInputs(ctx)); err != nil {
		return err
	}
	unrendered := *p.Plan
	if err := p.renderWithKeys(ctx, choice); err != nil {
		return err
	}
	second, err := p.findSecondFlux(ctx)
	if second != "" {
		*p.Plan = unrendered
		p.note(finding.FluxDuplicate.
			Failf("the path already applies Flux, from %s; install would add a second copy", second).
			Fixf("keep managing Flux there (doctor, verify and rotate work with it), or move it to %s", p.Layout.Dir()))
		return p.buildAsIs(ctx)
	}
	if err != nil || !p.Rendered {
		return err
	}
	if err := p.planPrerequisites(ctx); err != nil || !p.Rendered {
		return err
	}
	if installed == nil && !sizing.Named(p.cfg.Sizing) {
		if err := p.chooseProfile(ctx); err != nil || !p.Rendered {
			return err
		}
	}
	if err := p.convertFiles(ctx); err != nil || !p.Rendered {
		return err
	}
	p.checkHandEdits(ctx)
	p.checkPatchedTarget()
	p.Commit.Subject, p.Dropped = p.commitSubject(), p.dropped()
	return nil
}

// installable reports whether fluxstrap can install the wanted version.
func (p *planner) installable() bool {
	version := p.Components.Version
	if !flux.Older(version, flux.OldestVersion) {
		return true
	}
	p.note(finding.FluxVersion.
		Failf("Flux %s is older than %s, the oldest that fluxstrap can install", version, flux.OldestVersion).
		Fixf("add --version %s or --version latest, which upgrades the cluster and the files in one run",
			flux.DefaultVersion))
	return false
}

func (p *planner) sameComponents() bool {
	return p.Installed.Components != nil && equality.Semantic.DeepEqual(*p.Installed.Components, p.Components)
}

// chooseProfile adds what the repository needs to a new install, and shrinks the install until it fits.
func (p *planner) chooseProfile(ctx context.Context) error {
	var reasons []string
	needs, c := p.Needs(), &p.state.Cluster
	if added := flux.Without(needs.Components, p.Choice.Components); len(added) > 0 {
		reasons = append(reasons, "the repository needs "+flux.Short(added))
		if err := p.render(ctx, p.Choice.With(added...), p.Setup); err != nil || !p.Rendered {
			return err
		}
	}
	fits := func(choice sizing.Choice) bool { return p.Fits(p.state, choice) }
	if c.Capacity.Value != nil && c.Capacity.Err == nil && c.Autoscaler == "" && !fits(p.Choice) {
		if smaller, ok := sizing.Shrink(p.Choice, p.cfg.Sizing, needs, fits); ok {
			reasons = append(reasons, fmt.Sprintf("%s does not fit", p.Choice))
			if err := p.render(ctx, smaller, p.Setup); err != nil {
				return err
			}
		}
	}
	chosen := finding.FluxProfile.Passf("profile auto chose %s", p.Choice)
	if reasons != nil {
		chosen.Summary += ": " + strings.Join(reasons, ", and ")
	}
	p.note(chosen)
	return nil
}

// checkHandEdits refuses to write gotk-components.yaml over what a person changed in it.
func (p *planner) checkHandEdits(ctx context.Context) {
	file := p.Layout.File(render.ComponentsFile)
	if p.Installed.Objects == nil || p.Commit.Edits[file] == nil {
		return
	}
	diff, err := p.handEdits(ctx)
	switch {
	case err != nil:
		p.note(finding.FluxHandEdits.Unknownf("could not look for manual edits in %s, which is written again: %v", file,
			err))
	case diff != "":
		p.note(finding.FluxHandEdits.Failf("%s must be written again, which would erase manual edits", file).
			With(strings.Split(strings.TrimSpace(diff), "\n")...).
			Fixf("move the edits to patches in kustomization.yaml, then run with --allow %s", finding.FluxHandEdits))
	}
}

func (p *planner) handEdits(ctx context.Context) (string, error) {
	installed := *p.Installed.Components
	if flux.Older(installed.Version, flux.OldestVersion) {
		return "", fmt.Errorf("fluxstrap cannot generate the file of Flux %s to compare it with", installed.Version)
	}
	if !p.read.Serves(installed.Version, p.Components.Version) {
		return "", fmt.Errorf("the manifests of Flux %s are not available", installed.Version)
	}
	generated, err := p.read.Generate(ctx, installed)
	if err != nil {
		return "", err
	}
	return render.HandEdits(generated, p.Installed.Objects)
}

func (p *planner) commitSubject() string {
	switch {
	case p.Installed.Objects == nil:
		return "Add Flux " + p.Components.Version
	case p.Installed.Version() != p.Components.Version, len(p.Upgrade.Rewritten) > 0:
		return "Update Flux to " + p.Components.Version
	}
	return "Update the configuration of Flux"
}

func (p *planner) dropped() []string {
	had := slices.Clone(cmp.Or(p.Installed.Components, &install.Options{}).Components)
	for _, part := range p.state.Cluster.Parts.Value {
		// A controller's ServiceAccount is deleted last, so it also shows a removal that was interrupted.
		if part.GetKind() == "ServiceAccount" && sizing.Named(p.cfg.Sizing) {
			had = append(had, part.GetName())
		}
	}
	return flux.Without(flux.Sorted(had), p.Choice.Components)
}

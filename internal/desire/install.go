package desire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

const releaseFix = "check --version, or get the manifests from somewhere else with --manifests or --flux-binary"

// A stage takes a Desired one step further. One that meets an obstacle notes it, and leaves Desired.Flux empty.
type stage func(context.Context, *request, *Desired) error

// Install returns what an install, a restore, a repair or an update aims at.
func Install(ctx context.Context, cfg *config.Config, s *state.State, sources Sources) (Desired, error) {
	if cfg.RollsBack() && s.Repo.Head.Err == nil {
		return rollBack(ctx, cfg, s, sources)
	}
	return forward(ctx, cfg, s, sources)
}

func forward(ctx context.Context, cfg *config.Config, s *state.State, sources Sources) (Desired, error) {
	r, d := start(cfg, s, sources)
	if err := describeFlux(ctx, r, &d); err != nil || d.Operator != nil && !d.Installs() {
		return d, err
	}
	err := chooseCredential(ctx, r, &d, false)
	return d, err
}

// Sketch goes only as far as Flux's pods and the prerequisites. For the images of those, it renders every chart.
// Otherwise it is for a comparison of profiles, which under the Flux Operator stand for its components.
func Sketch(
	ctx context.Context, cfg *config.Config, s *state.State, sources Sources, forImages bool,
) (Desired, sizing.Pods, error) {
	r, d := start(cfg, s, sources)
	r.rendersAll, r.comparesProfiles = forImages, !forImages
	err := describeFlux(ctx, r, &d)
	objects := d.Flux
	if !d.Installs() && d.Operator == nil { // the running controllers stand for them
		objects = s.Cluster.Parts.Value
	}
	return d, PodsOf(&d, s, objects), err
}

// AsIs describes the install that exists. With rotate, it has a new credential.
func AsIs(ctx context.Context, cfg *config.Config, s *state.State, sources Sources, rotate bool) (Desired, error) {
	r, d := start(cfg, s, sources)
	if err := loadAsIs(ctx, r, &d); err != nil {
		return d, err
	}
	if source := s.Install.Source; rotate && source != nil && source.Kind == sourcev1.OCIRepositoryKind && d.Root != nil {
		d.Source = source
	}
	if runByOperator(s) {
		noticeOperator(ctx, r, &d)
	}
	err := chooseCredential(ctx, r, &d, rotate)
	return d, err
}

// Removal describes the install that an uninstall removes. It builds nothing.
func Removal(ctx context.Context, cfg *config.Config, s *state.State, sources Sources) Desired {
	r, d := start(cfg, s, sources)
	d.Findings = nil // a file that cannot be read does not stop a removal
	if runByOperator(s) || len(s.Cluster.Parts.Value) == 0 {
		noticeOperator(ctx, r, &d)
	}
	return d
}

// describeFlux finds Flux's objects in the FluxInstance of the repository, or else renders the files for them.
func describeFlux(ctx context.Context, r *request, d *Desired) error {
	stages := []stage{addInputsForOperator, addPrerequisites}
	err := followInstance(ctx, r, d)
	if err == nil && d.Operator == nil {
		stages = []stage{addPrerequisites, chooseProfile, coverNamespaces, convertFiles, checkFiles}
		err = renderFirst(ctx, r, d)
	}
	for _, next := range stages {
		if err != nil || !d.Installs() {
			break
		}
		err = next(ctx, r, d)
	}
	return err
}

// renderFirst chooses the version and the controllers, and renders and builds the files for them.
func renderFirst(ctx context.Context, r *request, d *Desired) error {
	var version string
	if !r.cfg.RollsBack() { // a rollback has the version from the restored files
		var err error
		if version, err = r.Releases.Named(ctx); err != nil {
			d.Note(finding.FluxRelease.Failf("%v", err).Fixf(releaseFix))
		}
	}
	settleUnset(r, d)
	var installed *sizing.Choice
	if d.Installed.Components != nil {
		installed = new(d.Choice)
	}
	choice, added := sizing.Start(r.cfg.Sizing, installed)
	if len(added) > 0 {
		d.Note(finding.FluxProfile.Passf("added %s, because another controller needs its CRDs", flux.Short(added)))
	}
	d.Components = render.WithComponents(d.Components, r.cfg.Components)
	d.Components.Version, d.Components.Components = cmp.Or(version, d.Components.Version), choice.Components
	detectPlatform(r, d)
	d.Moves = r.state.Repo.Head.Err == nil && moves(r.state)
	if d.Findings.Err() == nil && !flux.Has(d.Components.Version, flux.StableAPIs) {
		d.Note(finding.FluxVersion.
			Failf("Flux %s is older than %s, the oldest that fluxstrap can install", d.Components.Version, flux.OldestVersion).
			Fixf("add --version %s or --version latest, which upgrades the cluster and the files in one run",
				flux.DefaultVersion))
	}

	// Without the repository, a running install would be rendered without the user's patches.
	unreadableAndUnchanged := r.state.Repo.Head.Err != nil && r.cfg.Size == "" && d.keepsComponents()
	if d.Findings.Err() != nil || unreadableAndUnchanged {
		return loadAsIs(ctx, r, d)
	}
	chooseSync(ctx, r, d)
	if err := errors.Join(chooseSetup(r, d), addInputs(ctx, r, d)); err != nil {
		return err
	}
	rendered := *d
	if err := renderWithKeys(ctx, r, &rendered, choice); err != nil {
		return err
	}
	second, err := findSecondFlux(ctx, r, &rendered)
	if second == "" {
		*d = rendered
		return err
	}
	d.Note(secondFlux(second, d.Layout))
	return loadAsIs(ctx, r, d)
}

func (d *Desired) keepsComponents() bool {
	return d.Installed.Components != nil && equality.Semantic.DeepEqual(*d.Installed.Components, d.Components)
}

// chooseProfile adds what the repository needs to a new install, and shrinks the install until it fits.
func chooseProfile(ctx context.Context, r *request, d *Desired) error {
	if d.Installed.Components != nil || sizing.Named(r.cfg.Sizing) {
		return nil
	}
	var reasons []string
	needs := d.Tree.Needs()
	if added := flux.Without(needs.Components, d.Choice.Components); len(added) > 0 {
		reasons = append(reasons, "the repository needs "+flux.Short(added))
		if err := renderFiles(ctx, r, d, d.Choice.With(added...), d.Setup); err != nil || !d.Installs() {
			return err
		}
	}
	if pods := PodsOf(d, r.state, d.Flux); pods.Room != nil && r.state.Cluster.Autoscaler == "" && !pods.Fits(d.Choice) {
		if smaller, ok := sizing.Shrink(d.Choice, r.cfg.Sizing, needs, pods.Fits); ok {
			reasons = append(reasons, fmt.Sprintf("%s does not fit", d.Choice))
			if err := renderFiles(ctx, r, d, smaller, d.Setup); err != nil {
				return err
			}
		}
	}
	chosen := finding.FluxProfile.Passf("profile auto chose %s", d.Choice)
	if reasons != nil {
		chosen.Summary += ": " + strings.Join(reasons, ", and ")
	}
	d.Note(chosen)
	return nil
}

// checkFiles is the last stage: it looks at what the commit overwrites, and at where it makes the cluster sync from.
func checkFiles(ctx context.Context, r *request, d *Desired) error {
	checkHandEdits(ctx, r, d)
	checkPatchedTarget(r, d)
	d.Dropped = dropped(r, d)
	if r.cfg.HasFeatures {
		noteLeftovers(ctx, r, d)
	}
	return nil
}

// checkHandEdits refuses to write gotk-components.yaml over what a person changed in it.
func checkHandEdits(ctx context.Context, r *request, d *Desired) {
	file := d.Layout.File(render.ComponentsFile)
	if d.Installed.Objects == nil || d.Edits[file] == nil {
		return
	}
	diff, err := handEdits(ctx, r, d)
	switch {
	case err != nil:
		d.Note(finding.FluxHandEdits.Unknownf("could not look for manual edits in %s, which is written again: %v", file,
			err))
	case diff != "":
		d.Note(finding.FluxHandEdits.Failf("%s must be written again, which would erase manual edits", file).
			With(strings.Split(strings.TrimSpace(diff), "\n")...).
			Fixf("move the edits to patches in kustomization.yaml, then run with --allow %s", finding.FluxHandEdits))
	}
}

func handEdits(ctx context.Context, r *request, d *Desired) (string, error) {
	installed := *d.Installed.Components
	if !flux.Has(installed.Version, flux.StableAPIs) {
		return "", fmt.Errorf("fluxstrap cannot generate the file of Flux %s to compare it with", installed.Version)
	}
	if !r.Releases.Serves(installed.Version, d.Components.Version) {
		return "", fmt.Errorf("the manifests of Flux %s are not available", installed.Version)
	}
	generated, err := r.Releases.Generate(ctx, installed)
	if err != nil {
		return "", err
	}
	return render.HandEdits(generated, d.Installed.Objects)
}

func dropped(r *request, d *Desired) []string {
	had := slices.Clone(cmp.Or(d.Installed.Components, &install.Options{}).Components)
	for _, part := range r.state.Cluster.Parts.Value {
		// A controller's ServiceAccount is deleted last, so it also shows a removal that was interrupted.
		if part.GetKind() == "ServiceAccount" && sizing.Named(r.cfg.Sizing) {
			had = append(had, part.GetName())
		}
	}
	return flux.Without(flux.Sorted(had), d.Choice.Components)
}

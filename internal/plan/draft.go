package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"

	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/placement"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

const releaseFix = "check --version, or take the manifests from elsewhere with --manifests or --flux-binary"

// draft chooses the controllers, and writes and builds the files for them.
func (p *Plan) draft(ctx context.Context, f *facts.Facts) error {
	cfg := f.Config
	version, err := f.Release.Named(ctx)
	if err != nil {
		p.note(finding.FluxRelease.Failf("%v", err).Fixf(releaseFix))
	}
	var installed *sizing.Choice
	if p.Installed.Components != nil {
		installed = new(p.Choice)
	}
	choice, added := sizing.Start(cfg.Sizing, installed)
	if len(added) > 0 {
		p.note(finding.FluxProfile.Passf("added %s, without whose CRDs another controller does not start", flux.Short(added)))
	}
	p.Components = render.WithComponents(p.Components, cfg.Components)
	p.Components.Version, p.Components.Components = cmp.Or(version, p.Components.Version), choice.Components
	p.detect(f)
	p.Repoints = f.Repo.Head.Err == nil && repoints(f)

	if p.Findings.Err() != nil || !p.supported() || p.blindToPatches(f) {
		return p.observe(ctx, f)
	}
	if err := errors.Join(p.planSync(f), p.planSetup(f), p.planInputs(ctx, f)); err != nil {
		return err
	}
	if duplicate, err := p.findDuplicate(ctx, f); duplicate || err != nil {
		return err
	}
	if err := p.writeConfigured(ctx, f, choice); err != nil || p.Objects == nil {
		return err
	}
	if installed == nil && !sizing.Named(cfg.Sizing) {
		err = p.auto(ctx, f)
	}
	p.checkHandEdits(ctx, f)
	p.Subject = p.subject()
	return err
}

// supported reports whether both the installed version and the wanted one can be generated.
func (p *Plan) supported() bool {
	version := p.Components.Version
	fix := "name " + flux.OldestVersion + " or later"
	if in := p.Installed.Components; in != nil && flux.Older(in.Version, flux.OldestVersion) {
		version = in.Version
		fix = "upgrade to 2.8 with the flux CLI first, a minor version at a time, running `flux migrate` before each"
	}
	old := flux.Older(version, flux.OldestVersion)
	if old {
		p.note(finding.FluxVersion.Failf("Flux %s is older than %s, the oldest that fluxstrap supports", version, flux.OldestVersion).Fixf("%s", fix))
	}
	return !old
}

// blindToPatches reports whether a running install, with no option to change it,
// would be rendered without the patches that only its repository shows.
func (p *Plan) blindToPatches(f *facts.Facts) bool {
	return f.Repo.Head.Err != nil && f.Config.Size == "" && p.sameComponents()
}

func (p *Plan) sameComponents() bool {
	if p.Installed.Components == nil {
		return false
	}
	before, after := *p.Installed.Components, p.Components
	tolerations := slices.Equal(before.TolerationKeys, after.TolerationKeys)
	before.TolerationKeys, after.TolerationKeys = nil, nil
	return tolerations && reflect.DeepEqual(before, after)
}

// write makes the edits for a choice, and builds the result. Objects stays nil if it cannot.
func (p *Plan) write(ctx context.Context, f *facts.Facts, choice sizing.Choice) error {
	p.Choice, p.Components.Components, p.Objects = choice, choice.Components, nil
	folder := p.Layout.Edit(p.Head)
	folder.Complete()
	if !p.sameComponents() || p.Installed.Objects == nil {
		content, err := f.Release.Generate(ctx, p.Components)
		if err != nil {
			p.note(finding.FluxRelease.Failf("%v", err).Fixf(releaseFix))
			return ctx.Err()
		}
		if p.Installed.Objects != nil && p.Installed.Components.Version == p.Components.Version {
			content = render.KeepTags(content, p.Installed.Objects)
		}
		folder.Write(render.Resource(render.ComponentsFile), []byte(content))
	}
	if err := p.writeSync(folder); err != nil {
		return err
	}
	p.Setup.Size = choice.Size
	folder.Configure(p.Setup, f.Config.HasFeatures)

	if err := p.build(ctx, f, folder); err != nil || p.Scan == nil || p.Scan.Root.Err != nil || p.appliesItself() {
		return err
	}
	folder.Link()
	return p.build(ctx, f, folder)
}

// auto adds what the repository needs to a new install, and shrinks it until it fits.
func (p *Plan) auto(ctx context.Context, f *facts.Facts) error {
	var reasons []string
	needs := p.Needs()
	if added := flux.Without(needs.Components, p.Choice.Components); len(added) > 0 {
		reasons = append(reasons, "the repository needs "+flux.Short(added))
		if err := p.write(ctx, f, p.Choice.With(added...)); err != nil || p.Objects == nil {
			return err
		}
	}
	fits := func(c sizing.Choice) bool { return p.Fits(f, c) }
	if f.Cluster.Capacity.Value != nil && f.Cluster.Capacity.Err == nil && f.Cluster.Autoscaler == "" && !fits(p.Choice) {
		if smaller, ok := sizing.Shrink(p.Choice, f.Config.Sizing, needs, fits); ok {
			reasons = append(reasons, fmt.Sprintf("%s does not fit", p.Choice))
			if err := p.write(ctx, f, smaller); err != nil {
				return err
			}
		}
	}
	p.note(finding.FluxProfile.Passf("auto chose %s%s", p.Choice, strings.TrimSuffix(": "+strings.Join(reasons, ", and "), ": ")))
	return nil
}

// Fits reports whether the pods of the plan's choice, or of a smaller one, are sure to find room.
func (p *Plan) Fits(f *facts.Facts, choice sizing.Choice) bool {
	return p.Place(f, choice).Verdict == placement.Fits
}

// checkHandEdits refuses to write gotk-components.yaml over what a person changed in it.
func (p *Plan) checkHandEdits(ctx context.Context, f *facts.Facts) {
	file := p.Layout.File(render.ComponentsFile)
	if p.Installed.Objects == nil || p.Edits[file] == nil {
		return
	}
	diff, err := handEdits(ctx, f, p.Installed, p.Components)
	switch {
	case err != nil:
		p.note(finding.FluxHandEdits.Unknownf("could not look for hand edits in %s, which is written again: %v", file, err))
	case diff != "":
		p.note(finding.FluxHandEdits.Failf("%s must be written again, which would erase edits made by hand", file).
			With(strings.Split(strings.TrimSpace(diff), "\n")...).
			Fixf("move the edits to patches in kustomization.yaml, then run with --allow %s", finding.FluxHandEdits))
	}
}

func handEdits(ctx context.Context, f *facts.Facts, in Installed, wanted install.Options) (string, error) {
	if !f.Release.Serves(in.Components.Version, wanted.Version) {
		return "", fmt.Errorf("the manifests of Flux %s are not at hand", in.Components.Version)
	}
	generated, err := f.Release.Generate(ctx, *in.Components)
	if err != nil {
		return "", err
	}
	return render.HandEdits(generated, in.Objects)
}

func (p *Plan) subject() string {
	switch {
	case p.Installed.Objects == nil:
		return "Add Flux " + p.Components.Version
	case p.Installed.Components.Version != p.Components.Version:
		return "Update Flux to " + p.Components.Version
	}
	return "Update the configuration of Flux"
}

package app

import (
	"cmp"
	"context"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Profiles shows each profile and size against this cluster and repository.
func (a *App) Profiles(ctx context.Context) error {
	a.Config.Sizing = config.Sizing{Profile: config.Full, Size: config.DefaultSize, Platform: a.Config.Platform}
	s, want, pods, err := a.sketch(ctx, false)
	if err != nil {
		return err
	}
	var needs *sizing.Needs
	if s.Repo.Head.Err == nil {
		needs = new(want.Tree.Needs())
	}
	a.showTarget(s, want.Components.Version)
	a.Out.Profiles(pods.Offers(want.Tree.Needs()), needs)
	return nil
}

// Images lists what a closed network must mirror. It needs neither the cluster nor the repository,
// but uses both if it can.
func (a *App) Images(ctx context.Context) error {
	_, want, pods, err := a.sketch(ctx, true)
	if err != nil {
		return err
	}
	images, err := desire.ImagesOf(want, pods)
	if err != nil {
		return err
	}
	if want.Operator != nil {
		a.progress().Notef("Flux's own images are not listed, because the Flux Operator chooses them; " +
			"they are in status.components of a FluxInstance that runs")
	}
	a.Out.Images(images)
	return nil
}

// sketch works out Flux's pods, with no checks. It fails only if it comes to no controllers.
func (a *App) sketch(ctx context.Context, forImages bool) (*state.State, *desire.Desired, sizing.Pods, error) {
	o, err := a.observe(ctx, observe.Request{})
	if err != nil {
		return nil, nil, sizing.Pods{}, err
	}
	want, pods, err := desire.Sketch(ctx, a.Config, o.State, a.Backend.Server(o).Sources, forImages)
	a.hidePlannedSecrets(&want)
	if err == nil && len(pods.Workloads(want.Choice)) == 0 {
		err = cmp.Or(want.Findings.Err(), finding.Refuse(finding.BuildRoot.Failf("Flux's folder does not build").
			Fixf("run fluxstrap preflight to see the error")))
	}
	return o.State, &want, pods, err
}

package desire

import (
	"cmp"
	"slices"

	fluxsync "github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// settleUnset handles the installed options that the config does not set. It lists them, so that a config
// file is never mistaken for the whole install. With authoritative, it resets them to their defaults.
func settleUnset(r *request, d *Desired) {
	cfg := r.cfg
	if r.state.Repo.Head.Err != nil || !cfg.HasFeatures && !cfg.Authoritative {
		return
	}
	var kept, reset []string
	for _, setting := range cfg.Lacks(installedOptions(r, d)) {
		if cfg.Authoritative && resetOption(r, d, setting.Key) {
			reset = append(reset, setting.String())
			d.Reset = append(slices.Clip(d.Reset), setting.Key)
		} else {
			kept = append(kept, setting.String())
		}
	}
	if reset != nil {
		d.Note(finding.ConfigUnset.Passf("the config is authoritative and does not set these installed options, " +
			"so they return to their defaults:").With(reset...))
	}
	if kept != nil {
		d.Note(finding.ConfigUnset.Passf("%s does not set these installed options, so they stay as they are:",
			cmp.Or(cfg.File, "the command")).
			With(kept...))
	}
}

// installedOptions returns the installed options that differ from those of a new install.
func installedOptions(r *request, d *Desired) *config.Config {
	in, installed := d.Installed, &config.Config{}
	if in.Components != nil {
		describeComponents(installed, in)
	}
	if in.Sync.Source != nil {
		describeSync(installed, in.Sync.Options(d.Layout.Namespace), r.state.Target.Repo)
	}
	installed.Version = unless(installed.Version, flux.DefaultVersion)
	installed.Profile = unless(installed.Profile, config.Standard)
	installed.Size = unless(installed.Size, config.DefaultSize)
	installed.Auth, installed.SSHHostname = "", "" // the plan shows the credential, and these follow from the URL
	if sizing.Named(r.cfg.Sizing) {
		installed.Profile, installed.Controllers = "", nil
	}
	if r.cfg.Controllers != nil {
		listed := sizing.Choice{}.With(r.cfg.Controllers...).Components
		extras := flux.Without(d.Choice.Components, slices.Concat(sizing.Of(config.Standard), listed))
		installed.Extra = append(installed.Extra, extras...)
	}
	return installed
}

// resetOption gives an installed option its default, and reports whether it has one. The others were detected or
// chosen on the first install, or belong to the credential. To reset those could break a cluster that works.
func resetOption(r *request, d *Desired, key string) bool {
	have, usual := &d.Components, render.DefaultComponents(d.Layout.Namespace)
	switch key {
	case "registry":
		have.Registry = usual.Registry
	case "imagePullSecret":
		have.ImagePullSecret = usual.ImagePullSecret
	case "logLevel":
		have.LogLevel = usual.LogLevel
	case "watchAllNamespaces":
		have.WatchAllNamespaces = usual.WatchAllNamespaces
	case "networkPolicy":
		have.NetworkPolicy = usual.NetworkPolicy
	case "tolerationKeys":
		have.TolerationKeys = nil
	case "componentsExtra":
		d.Choice.Components = r.cfg.Controllers
	case "size":
		if d.Choice.Size == config.Small && !sizing.Named(r.cfg.Sizing) {
			return false // the profile auto may have chosen it, to fit the cluster
		}
		d.Choice.Size = config.DefaultSize
	case "interval", "recurseSubmodules", "sparseCheckout": // see syncDefaults
	default:
		return false
	}
	return true
}

// syncDefaults returns the options of gotk-sync.yaml that apply where the config sets none.
func syncDefaults(r *request, installed fluxsync.Options) fluxsync.Options {
	if r.cfg.Authoritative && r.state.Repo.Head.Err == nil {
		installed.Interval = fluxsync.MakeDefaultOptions().Interval
		installed.RecurseSubmodules, installed.SparseCheckout = false, nil
	}
	return installed
}

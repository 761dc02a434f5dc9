package chart

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Gates are the feature gates of helm-controller, and the traits of its version, that change a release.
type Gates struct {
	UseHelm3Defaults, DisableChartDigestTracking bool
	// LeavesHooksUnpatched says that the post-renderers do not get the hooks.
	LeavesHooksUnpatched bool
	// RejectsExternalSchemas says that a values schema cannot refer to a URL or a file.
	RejectsExternalSchemas bool
}

// GatesOf reads the Deployment of helm-controller in a release of Flux. The Deployment may be nil.
func GatesOf(fluxVersion string, controller *appsv1.Deployment) Gates {
	version := flux.VersionOfImage(flux.ManagerOf(controller).Image)
	arguments := flux.ArgumentsOf(controller)
	return Gates{
		UseHelm3Defaults:           arguments.Gate(flux.Helm3Gate, false) || !flux.Has(fluxVersion, flux.Helm4),
		DisableChartDigestTracking: arguments.Gate("DisableChartDigestTracking", false),
		LeavesHooksUnpatched: !flux.Has(fluxVersion, flux.PostRendersHooks) &&
			!flux.HelmControllerPatchesHooks(version),
		RejectsExternalSchemas: flux.HelmControllerRejectsExternalSchemas(version),
	}
}

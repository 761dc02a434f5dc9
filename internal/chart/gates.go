package chart

import (
	"regexp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/fluxstrap/fluxstrap/internal/flux"
)

// Gates are the feature gates of helm-controller, and the traits of its version, that change a release.
type Gates struct {
	UseHelm3Defaults, DisableChartDigestTracking bool
	// LeavesHooksUnpatched says that the post-renderers do not get the hooks.
	LeavesHooksUnpatched bool
	// RejectsExternalSchemas says that a values schema cannot refer to a URL or a file.
	RejectsExternalSchemas bool
}

var imageVersion = regexp.MustCompile(`:(v\d+\.\d+\.\d+)`)

// GatesOf reads the Deployment of helm-controller in a release of Flux. The Deployment may be nil.
func GatesOf(fluxVersion string, controller *appsv1.Deployment) Gates {
	var arguments, version string
	if controller != nil {
		for _, c := range controller.Spec.Template.Spec.Containers {
			arguments += " " + strings.Join(c.Args, " ")
			if match := imageVersion.FindStringSubmatch(c.Image); match != nil && c.Name == "manager" {
				version = match[1]
			}
		}
	}
	atLeast := func(first string) bool { return version != "" && !flux.Older(version, first) }
	// The first releases with Helm 4 patched the hooks, and 1.5.4 stopped that until Flux 2.9.
	earlyHelm4 := atLeast("v1.5.0") && !atLeast("v1.5.4")
	return Gates{
		UseHelm3Defaults:           isOn("UseHelm3Defaults", arguments) || flux.Older(fluxVersion, "v2.8.0"),
		DisableChartDigestTracking: isOn("DisableChartDigestTracking", arguments),
		LeavesHooksUnpatched:       flux.Older(fluxVersion, "v2.9.0") && !earlyHelm4,
		RejectsExternalSchemas:     atLeast("v1.7.3"),
	}
}

// isOn reads a feature gate, whose last setting wins.
func isOn(gate, arguments string) (on bool) {
	for _, match := range regexp.MustCompile(`\b`+gate+`=(\w+)`).FindAllStringSubmatch(arguments, -1) {
		on, _ = strconv.ParseBool(match[1])
	}
	return on
}

package flux

import (
	"regexp"
	"strings"
)

var imageTag = regexp.MustCompile(`:(v\d+\.\d+\.\d+)`)

// VersionOfImage returns the version in an image's tag; empty if it has none.
func VersionOfImage(image string) string {
	if match := imageTag.FindStringSubmatch(image); match != nil {
		return match[1]
	}
	return ""
}

// ReleaseOfImage returns the minor release of Flux 2 that has an image of a controller.
// It reports false for an image with another name, with no version, or from before Flux 2.0.
func ReleaseOfImage(controller, image string) (minor uint, isKnown bool) {
	// Each release raises the second number of every controller by one, until that controller reaches 1.0.
	type numbering struct{ inFirstRelease, firstStableRelease int }
	n, isKnown := map[string]numbering{
		Source: {}, Kustomize: {}, Notification: {}, Helm: {35, 3}, ImageReflector: {29, 7}, ImageAutomation: {35, 7},
	}[controller]
	version := VersionOfImage(image)
	release := int(Minor(version)) + n.firstStableRelease
	if Older(version, "v1.0.0") {
		release = int(Minor(version)) - n.inFirstRelease
		isKnown = isKnown && release >= 0 && release < n.firstStableRelease
	}
	if !isKnown || !strings.Contains(image, controller+":") || !Older(version, "v2.0.0") {
		return 0, false
	}
	return uint(release), true
}

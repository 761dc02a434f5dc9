package flux

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	// DefaultVersion is the release of flux2 that fluxstrap is built with.
	DefaultVersion = "v2.9.5"
	// Latest stands for the newest release.
	Latest = "latest"
	// OldestVersion is the oldest that fluxstrap installs: it is the first with the v1 APIs. Any can be upgraded.
	OldestVersion = "v2.0.0"
	// supportedMinors is the number of minor releases that the Flux project supports at one time.
	supportedMinors = 3
)

// Older reports whether version a comes before b. Suffixes such as -eks-1 do not
// count, and a version that does not parse is older than nothing.
func Older(a, b string) bool {
	va, errA := version.ParseGeneric(a)
	vb, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && va.LessThan(vb)
}

// OlderMinor is like Older, and ignores the third number.
func OlderMinor(a, b string) bool {
	parsed, err := version.ParseGeneric(b)
	return err == nil && Older(a, fmt.Sprintf("%d.%d.0", parsed.Major(), parsed.Minor()))
}

// Minor returns a version's second number, or 0 if it does not parse.
func Minor(v string) uint {
	parsed, err := version.ParseGeneric(v)
	if err != nil {
		return 0
	}
	return parsed.Minor()
}

// OutOfSupport reports whether a release was out of support when DefaultVersion was the newest.
func OutOfSupport(fluxVersion string) bool {
	return Older(fluxVersion, fmt.Sprintf("2.%d.0", Minor(DefaultVersion)-supportedMinors+1))
}

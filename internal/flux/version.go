package flux

import "k8s.io/apimachinery/pkg/util/version"

const (
	// DefaultVersion is the release of flux2 that fluxstrap is built with.
	DefaultVersion = "v2.9.5"
	// OldestVersion is the first release whose files flux2's generator, as built in, writes byte for byte.
	OldestVersion = "v2.8.0"
	// OldestKubernetes is the floor of `flux check`, in both 2.8 and 2.9.
	OldestKubernetes = "v1.33.0"
)

// Older reports whether version a comes before b. Suffixes such as -eks-1 do not
// count, and a version that does not parse is older than nothing.
func Older(a, b string) bool {
	va, errA := version.ParseGeneric(a)
	vb, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && va.LessThan(vb)
}

// Minor returns a version's second number, or 0 if it does not parse.
func Minor(v string) uint {
	parsed, err := version.ParseGeneric(v)
	if err != nil {
		return 0
	}
	return parsed.Minor()
}

// KubernetesRange returns the first and last minor version of Kubernetes that
// a release is tested on. Each minor release of Flux moves the range by one.
func KubernetesRange(fluxVersion string) (first, last uint) {
	const offset = 33 - 8 // Flux 2.8 starts at Kubernetes 1.33
	first = Minor(fluxVersion) + offset
	return first, first + 2
}

// StrictSubstitution reports whether a release fails a build on a ${VAR} that nothing sets.
func StrictSubstitution(fluxVersion string) bool { return !Older(fluxVersion, "v2.9.0") }

package flux

import (
	"fmt"
	"slices"
	"strings"
)

// A Trait is a way in which releases of Flux differ, and that their CRDs do not show.
type Trait int

// The traits. Each is in every release from the one whose row adds it.
const (
	// StableAPIs are the v1 APIs, which fluxstrap needs for an install. Any release can be upgraded.
	StableAPIs Trait = iota
	// IgnoresBetaPatches says that a Kustomization's patchesStrategicMerge and patchesJson6902 have no effect.
	IgnoresBetaPatches
	// ExternalArtifacts are the kinds ExternalArtifact and ArtifactGenerator.
	ExternalArtifacts
	// DeletionPolicy is the field of a Kustomization that says what its deletion does.
	DeletionPolicy
	// IgnoreStopsPruning says that kustomize-controller does not prune an object with ssa: Ignore.
	IgnoreStopsPruning
	// ExactFiles says that the built-in generator writes the release's files byte for byte.
	ExactFiles
	// Helm4 says that helm-controller uses the defaults of Helm 4, and no longer reads the status of v2beta1.
	Helm4
	// PostRendersHooks says that a post-renderer also gets a chart's hooks.
	PostRendersHooks
	// StrictSubstitution says that a build fails on a ${VAR} that nothing sets, unless a feature gate says otherwise.
	StrictSubstitution
	// SSHSignatures says that a GitRepository can verify commits that are signed with an SSH key.
	SSHSignatures
	// InlineChartSources says that the spec.chart of a HelmRelease can have a kind.
	InlineChartSources
)

// Release is a minor release of Flux 2.
type Release struct {
	Minor      uint
	Kubernetes Range

	adds []Trait
}

// Range has minor versions of Kubernetes 1.
type Range struct {
	// Oldest is the oldest that `flux check` accepts. The release is tested on First and the two that follow it.
	Oldest, First uint
}

// Last returns the newest version of Kubernetes that the release is tested on.
func (r Range) Last() uint { return r.First + 2 }

// Releases returns the releases that fluxstrap knows, oldest first.
func Releases() []Release {
	return []Release{
		{0, Range{24, 24}, []Trait{StableAPIs, IgnoresBetaPatches}},
		{1, Range{25, 25}, nil},
		{2, Range{26, 26}, nil},
		{3, Range{28, 28}, nil},
		{4, Range{28, 29}, nil},
		{5, Range{30, 30}, []Trait{DeletionPolicy}},
		{6, Range{31, 31}, nil},
		{7, Range{32, 32}, []Trait{ExternalArtifacts, IgnoreStopsPruning}},
		{8, Range{33, 33}, []Trait{ExactFiles, Helm4}},
		{9, Range{33, 34}, []Trait{PostRendersHooks, StrictSubstitution, SSHSignatures}},
		{10, Range{33, 35}, []Trait{InlineChartSources}},
	}
}

// ReleaseOf returns the row of a version of Flux 2. For a newer one, it continues the table.
func ReleaseOf(fluxVersion string) Release {
	releases, minor := Releases(), Minor(fluxVersion)
	if int(minor) < len(releases) {
		return releases[minor]
	}
	newest := releases[len(releases)-1]
	return Release{
		Minor: minor, Kubernetes: Range{newest.Kubernetes.Oldest, newest.Kubernetes.First + minor - newest.Minor},
	}
}

// Version returns the release's first version.
func (r Release) Version() string { return fmt.Sprintf("v2.%d.0", r.Minor) }

// Has reports whether a version of Flux has a trait. A version that is not known is taken to have all.
func Has(fluxVersion string, trait Trait) bool {
	i := slices.IndexFunc(Releases(), func(r Release) bool { return slices.Contains(r.adds, trait) })
	return !Older(fluxVersion, Releases()[i].Version())
}

// NewerThanKnown reports whether a version is of a later minor release than the one that fluxstrap is built with.
func NewerThanKnown(fluxVersion string) bool { return OlderMinor(DefaultVersion, fluxVersion) }

// ForgetsSkippedObjects reports whether an inventory leaves out the objects that kustomize-controller does not
// apply, such as one with ssa: Ignore. They are then never pruned.
func ForgetsSkippedObjects(fluxVersion string) bool {
	return !Older(fluxVersion, "v2.7.0") && Older(fluxVersion, "v2.8.7")
}

// HelmControllerPatchesHooks reports whether a version of helm-controller gives hooks to the post-renderers,
// although its release of Flux lacks PostRendersHooks. The first versions with Helm 4 did.
func HelmControllerPatchesHooks(version string) bool {
	return version != "" && !Older(version, "v1.5.0") && Older(version, "v1.5.4")
}

// HelmControllerRejectsExternalSchemas reports whether a values schema cannot refer to a URL or a file.
func HelmControllerRejectsExternalSchemas(version string) bool {
	return version != "" && !Older(version, "v1.7.3")
}

// NewestKnown returns the first version of the newest release that fluxstrap has a row for.
func NewestKnown() string { return Releases()[len(Releases())-1].Version() }

// LastServedBy returns the last minor release that serves an API version of one of Flux's groups.
// It reports false for a version that the newest release still serves.
func LastServedBy(apiVersion string) (minor uint, isRemoved bool) {
	minor, isRemoved = map[string]uint{
		"source/v1beta1": 6, "kustomize/v1beta1": 6, "helm/v2beta1": 6, "notification/v1beta1": 6, "image/v1beta1": 6,
		"source/v1beta2": 7, "kustomize/v1beta2": 7, "helm/v2beta2": 7,
		"notification/v1beta2": 8, "image/v1beta2": 8,
	}[strings.Replace(apiVersion, ".toolkit.fluxcd.io", "", 1)]
	return minor, isRemoved && strings.Contains(apiVersion, ".toolkit.fluxcd.io/")
}

package chart

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	helmstatus "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
)

// State says how far a release has come.
type State int

// The states.
const (
	// Absent is a release that was never started, or was uninstalled.
	Absent State = iota
	// Unfinished is a release whose history proves that it has never worked.
	Unfinished
	// Installed is a release that has worked, or may have. Whatever has happened since is for helm-controller to settle.
	Installed
)

// State reads a release's history from Helm's storage.
func (c *Client) State(hr *helmv2.HelmRelease) (State, error) {
	cfg, err := c.configure(hr)
	if err != nil {
		return Absent, err
	}
	revisions, err := history(cfg, hr)
	return stateOf(revisions), err
}

// stateOf judges a history, the oldest revision first.
//
// A release that has worked need not have a deployed revision. A failed rollback leaves it superseded, and Helm
// removes old revisions.
func stateOf(revisions []*helmrelease.Release) State {
	if len(revisions) == 0 || revisions[len(revisions)-1].Info.Status == helmstatus.StatusUninstalled {
		return Absent
	}
	expected := revisions[len(revisions)-1].Version
	for _, r := range slices.Backward(revisions) {
		switch status := r.Info.Status; {
		case r.Version != expected:
			return Installed
		case wasUninstalled(r):
			return Unfinished
		case status != helmstatus.StatusFailed && !status.IsPending():
			return Installed
		}
		expected--
	}
	if expected > 0 {
		return Installed
	}
	return Unfinished
}

// wasUninstalled also knows such a revision after the next install, which marks it as superseded.
func wasUninstalled(r *helmrelease.Release) bool {
	return r.Info.Status == helmstatus.StatusUninstalled ||
		r.Info.Status == helmstatus.StatusSuperseded && !r.Info.Deleted.IsZero()
}

// history returns the revisions of a release, the oldest first.
func history(cfg *action.Configuration, hr *helmv2.HelmRelease) (revisions []*helmrelease.Release, err error) {
	stored, err := cfg.Releases.History(ReleaseName(hr))
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("reading the history of release %s: %w", ReleaseName(hr), err)
	}
	for _, r := range stored {
		if release, ok := r.(*helmrelease.Release); ok && release.Info != nil {
			revisions = append(revisions, release)
		}
	}
	slices.SortFunc(revisions, func(a, b *helmrelease.Release) int { return cmp.Compare(a.Version, b.Version) })
	return revisions, nil
}

package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	helmstatus "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/fluxstrap/fluxstrap/internal/flux"
)

// State says how far a release has come.
type State int

// The states.
const (
	// Absent is a release that was never started, or was uninstalled.
	Absent State = iota
	// Unfinished is a release whose install failed or was interrupted.
	Unfinished
	// Installed is a release that has worked once. Whatever has happened since is for helm-controller to settle.
	Installed
)

// State reads a release's history from Helm's storage.
func (c *Client) State(hr *helmv2.HelmRelease) (State, error) {
	cfg, err := c.configure(hr)
	if err != nil {
		return Absent, err
	}
	releases, err := history(cfg, hr)
	worked := func(r *helmrelease.Release) bool { return r.Info.Status == helmstatus.StatusDeployed }
	switch {
	case len(releases) == 0 || releases[len(releases)-1].Info.Status == helmstatus.StatusUninstalled:
		return Absent, err
	case slices.ContainsFunc(releases, worked):
		return Installed, nil
	}
	return Unfinished, nil
}

// history returns the revisions of a release, the oldest first.
func history(cfg *action.Configuration, hr *helmv2.HelmRelease) (releases []*helmrelease.Release, err error) {
	stored, err := cfg.Releases.History(ReleaseName(hr))
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("reading the history of release %s: %w", ReleaseName(hr), err)
	}
	for _, r := range stored {
		if release, ok := r.(*helmrelease.Release); ok && release.Info != nil {
			releases = append(releases, release)
		}
	}
	slices.SortFunc(releases, func(a, b *helmrelease.Release) int { return cmp.Compare(a.Version, b.Version) })
	return releases, nil
}

// Install installs a release, and waits for it until ctx ends. The chart's CRDs and the namespaces must exist.
// The commit is the one that Flux will fetch.
//
// It finishes an earlier install with a new revision, which adopts the objects and runs the install's hooks.
// Nothing is deleted first.
func (c *Client) Install(ctx context.Context, r *Rendered, commit string) error {
	useFluxFieldManager()
	cfg, err := c.configure(r.HelmRelease)
	if err != nil {
		return err
	}
	if err := unlock(cfg, r.HelmRelease); err != nil {
		return err
	}
	if r.Origin.AddsCommit {
		build := fmt.Sprintf("%.12s", commit)
		if len(r.Origin.ValuesFiles) > 0 {
			build += "." + firstGeneration
		}
		if err := setBuild(r.loaded, build); err != nil {
			return err
		}
	}
	install := newInstall(cfg, r.Release)
	install.Replace = true
	install.Timeout = 24 * time.Hour // the caller's context sets the limit
	install.WaitOptions = []helmkube.WaitOption{helmkube.WithWaitContext(ctx)}
	// Helm gets no context of its own. With one, it would return while it still writes, and record the failure twice.
	_, err = install.Run(r.loaded, r.Values)
	return err
}

// useFluxFieldManager lets helm-controller remove a field that the chart drops later. Helm has only a global for this.
var useFluxFieldManager = sync.OnceFunc(func() { helmkube.ManagedFieldsManager = flux.Helm })

// unlock marks the last revision as failed, which is the state from which Helm installs again.
func unlock(cfg *action.Configuration, hr *helmv2.HelmRelease) error {
	releases, err := history(cfg, hr)
	if len(releases) == 0 {
		return err
	}
	last := releases[len(releases)-1]
	if last.Info.Status == helmstatus.StatusFailed || last.Info.Status == helmstatus.StatusUninstalled {
		return nil
	}
	last.SetStatus(helmstatus.StatusFailed, fmt.Sprintf("Was %s, and is replaced by the next revision", last.Info.Status))
	return cfg.Releases.Update(last)
}

// newInstall has the options that helm-controller takes from a HelmRelease.
func newInstall(cfg *action.Configuration, r Release) *action.Install {
	spec := r.GetInstall()
	install := action.NewInstall(cfg)
	install.ReleaseName, install.Namespace = ReleaseName(r.HelmRelease), r.GetReleaseNamespace()
	install.ServerSideApply = *cmp.Or(spec.ServerSideApply, new(!r.Gates.UseHelm3Defaults))
	install.ForceConflicts = install.ServerSideApply
	install.TakeOwnership = !spec.DisableTakeOwnership
	install.DisableHooks = spec.DisableHooks
	install.DisableOpenAPIValidation = spec.DisableOpenAPIValidation
	install.SkipSchemaValidation = spec.DisableSchemaValidation
	install.SkipCRDs = true
	install.PostRenderer = postRenderer{r.HelmRelease}

	install.WaitForJobs = !spec.DisableWaitForJobs
	install.WaitStrategy, install.PostRenderStrategy = helmkube.StatusWatcherStrategy, action.PostRenderStrategyCombined
	if r.Gates.UseHelm3Defaults {
		install.WaitStrategy, install.PostRenderStrategy = helmkube.LegacyStrategy, action.PostRenderStrategyNoHooks
	}
	install.PostRenderStrategy = cmp.Or(action.PostRenderStrategy(r.GetPostRenderStrategy()), install.PostRenderStrategy)
	switch {
	case spec.DisableWait:
		install.WaitStrategy = helmkube.HookOnlyStrategy
	case r.GetWaitStrategy() == helmv2.WaitStrategyLegacy:
		install.WaitStrategy = helmkube.LegacyStrategy
	case r.GetWaitStrategy() == helmv2.WaitStrategyPoller:
		install.WaitStrategy = helmkube.StatusWatcherStrategy
	}
	return install
}

package chart

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	helmstatus "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Install installs a release, and waits for it until ctx ends. The chart's CRDs and the namespaces must exist.
// The commit is the one that Flux will fetch.
//
// It finishes an install that has never worked with a new revision, which adopts the objects and runs the install's
// hooks. A release that has worked is upgraded, so that those hooks do not run again. Nothing is deleted first.
func (c *Client) Install(ctx context.Context, r *Rendered, commit string) error {
	useFluxFieldManager()
	cfg, err := c.configure(r.HelmRelease)
	if err != nil {
		return err
	}
	return r.install(ctx, cfg, commit)
}

func (r *Rendered) install(ctx context.Context, cfg *action.Configuration, commit string) error {
	if err := addCommit(r.loaded, r.Origin, commit); err != nil {
		return err
	}
	revisions, err := history(cfg, r.HelmRelease)
	if err != nil {
		return err
	}
	install := newInstall(cfg, r.Release)
	install.Replace = true
	install.Timeout = 24 * time.Hour // the caller's context sets the limit
	// Helm gets no context of its own. With one, it would return while it still writes, and record the failure twice.
	install.WaitOptions = []helmkube.WaitOption{helmkube.WithWaitContext(ctx)}
	switch stateOf(revisions) {
	case Installed:
		_, err = asUpgrade(cfg, install, r.HelmRelease).Run(install.ReleaseName, r.loaded, r.Values)
		return err
	case Unfinished:
		if err := unlock(cfg, revisions[len(revisions)-1]); err != nil {
			return err
		}
	}
	_, err = install.Run(r.loaded, r.Values)
	return err
}

// useFluxFieldManager lets helm-controller remove a field that the chart drops later. Helm has only a global for this.
var useFluxFieldManager = sync.OnceFunc(func() { helmkube.ManagedFieldsManager = flux.Helm })

// unlock marks the last revision as failed, which is the state from which Helm installs again.
func unlock(cfg *action.Configuration, last *helmrelease.Release) error {
	if last.Info.Status == helmstatus.StatusFailed {
		return nil
	}
	last.SetStatus(helmstatus.StatusFailed, fmt.Sprintf("Was %s, and is replaced by the next revision", last.Info.Status))
	return cfg.Releases.Update(last)
}

// asUpgrade returns an upgrade that renders and waits as the install would.
func asUpgrade(cfg *action.Configuration, install *action.Install, hr *helmv2.HelmRelease) *action.Upgrade {
	upgrade := action.NewUpgrade(cfg)
	upgrade.Namespace = install.Namespace
	upgrade.ResetValues = true
	upgrade.DisableHooks = hr.GetUpgrade().DisableHooks
	upgrade.ServerSideApply = strconv.FormatBool(install.ServerSideApply)
	upgrade.ForceConflicts = install.ForceConflicts
	upgrade.TakeOwnership = install.TakeOwnership
	upgrade.DisableOpenAPIValidation = install.DisableOpenAPIValidation
	upgrade.SkipSchemaValidation = install.SkipSchemaValidation
	upgrade.PostRenderer, upgrade.PostRenderStrategy = install.PostRenderer, install.PostRenderStrategy
	upgrade.WaitStrategy, upgrade.WaitForJobs = install.WaitStrategy, install.WaitForJobs
	upgrade.Timeout, upgrade.WaitOptions = install.Timeout, install.WaitOptions
	return upgrade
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
		install.WaitStrategy = helmkube.LegacyStrategy
	}
	if r.Gates.UseHelm3Defaults || r.Gates.LeavesHooksUnpatched {
		install.PostRenderStrategy = action.PostRenderStrategyNoHooks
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

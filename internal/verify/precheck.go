package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
)

// precheck fails before the push if the sync is plainly broken, so that no commit is spent on learning it.
func (p *probe) precheck(ctx context.Context) error {
	if unhealthy := p.unhealthy(ctx); unhealthy != "" {
		return &finding.NotSyncing{Cause: finding.SyncHealth.Failf("the root has wait: true and an object that is not healthy, so each commit takes its whole timeout").
			With(unhealthy).Fixf("mend that object first")}
	}
	err := p.watcher.Wait(ctx, diagnose.Hop{Name: "start", Actor: flux.Short(flux.Core()), Check: func(state diagnose.State) diagnose.Status {
		return diagnose.Status{Done: len(diagnose.Outages(state, flux.Core())) == 0}
	}})
	failing := diagnose.Ready(p.root.Status.Conditions).Status == metav1.ConditionFalse ||
		diagnose.Ready(p.source.Status.Conditions).Status == metav1.ConditionFalse
	if err == nil && failing && p.Kind == config.CommitProbe && !p.Config.NoReconcile {
		return p.passive(ctx, &diagnose.Timings{}) // the failure may be old
	}
	return err
}

// unhealthy names an object that a root with wait: true would wait for. The root's
// own condition may be ten minutes old, so the objects are read too, where the caller may.
func (p *probe) unhealthy(ctx context.Context) string {
	if !p.root.Spec.Wait || p.root.Status.Inventory == nil {
		return ""
	}
	verdict := ""
	if healthy := meta.FindStatusCondition(p.root.Status.Conditions, fluxmeta.HealthyCondition); healthy != nil && healthy.Status == metav1.ConditionFalse {
		verdict = healthy.Message
	}

	entries := p.root.Status.Inventory.Entries
	complaints := make([]string, len(entries))
	unread := kube.ForEach(entries, func(i int, entry kustomizev1.ResourceRef) error {
		id, err := object.ParseObjMetadata(entry.ID)
		// Flux's own kinds are in progress whenever they work; the root's verdict covers them.
		if _, ours := flux.KindOf(id.GroupKind); err != nil || ours {
			return err
		}
		wanted := &unstructured.Unstructured{}
		wanted.SetGroupVersionKind(id.GroupKind.WithVersion(entry.Version))
		wanted.SetNamespace(id.Namespace)
		wanted.SetName(id.Name)
		live, err := p.Kube.Live(ctx, wanted)
		if live == nil {
			return err
		}
		if result, err := status.Compute(live); err == nil && result.Status != status.CurrentStatus {
			complaints[i] = fmt.Sprintf("%s: %s", ssautils.FmtUnstructured(live), result.Message)
		}
		return nil
	})
	for _, complaint := range complaints {
		if complaint != "" {
			return complaint
		}
	}
	if unread == nil && !mentionsFluxKind(verdict) {
		return "" // healed since
	}
	return verdict
}

func mentionsFluxKind(message string) bool {
	return slices.ContainsFunc(flux.Kinds(), func(k flux.Kind) bool { return strings.Contains(message, k.Kind+"/") })
}

package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// precheck fails before the push if the sync is plainly broken, so that no commit is spent on learning it.
func (p *probe) precheck(ctx context.Context) error {
	running := func(state diagnose.State) diagnose.Status {
		return diagnose.Status{Done: len(diagnose.Outages(state, flux.Core())) == 0}
	}
	err := p.watcher.Wait(ctx, diagnose.Hop{Name: "start", Actor: flux.Short(flux.Core()), Check: running})
	if err == nil {
		err = p.awaitHealth(ctx)
	}
	failing := diagnose.Ready(p.root.Status.Conditions).Status == metav1.ConditionFalse ||
		diagnose.Ready(p.source.Status.Conditions).Status == metav1.ConditionFalse
	if err == nil && failing && p.Kind == config.CommitProbe && !p.Config.NoReconcile {
		return p.passive(ctx, &diagnose.Timings{}) // the failure may be old
	}
	return err
}

// unhealthy is an object that the root Kustomization waits for.
type unhealthy struct {
	object *unstructured.Unstructured
	*status.Result
}

func (u unhealthy) String() string { return ssautils.FmtUnstructured(u.object) + ": " + u.Message }

// awaitHealth waits for the objects that the root Kustomization would wait for. Like Flux, it stops on one that has
// failed. It polls, because the objects are of any kind, and the user may not be allowed to watch them.
func (p *probe) awaitHealth(ctx context.Context) error {
	deadline := time.Now().Add(p.Config.Timeout)
	fail := func(u unhealthy, what string) error {
		return &finding.NotSyncing{Cause: finding.SyncHealth.
			Failf("the root Kustomization has wait: true, and one of its objects %s", what).
			With(u.String()).Fixf("fix that object first: until then, no commit is reported as applied")}
	}
	objects := healthChecked(p.root)
	for round := 0; ; round++ {
		pending := p.readUnhealthy(ctx, objects)
		failed := slices.IndexFunc(pending, func(u unhealthy) bool { return u.Status == status.FailedStatus })
		switch {
		case len(pending) == 0:
			return context.Cause(ctx)
		case failed >= 0:
			return fail(pending[failed], "has failed")
		case time.Now().After(deadline):
			return fail(pending[0], fmt.Sprint("did not become healthy within ", p.Config.Timeout))
		case round == 0:
			p.Progress.Notef("the root Kustomization waits for %s (waiting to see if it becomes healthy)", pending[0])
		}
		objects = nil
		for _, u := range pending {
			objects = append(objects, u.object)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Second):
		}
	}
}

// readUnhealthy leaves out an object that it cannot read. The probe then shows what Flux makes of it.
func (p *probe) readUnhealthy(ctx context.Context, objects []*unstructured.Unstructured) []unhealthy {
	found := make([]unhealthy, len(objects))
	_ = kube.ForEach(objects, func(i int, o *unstructured.Unstructured) error {
		live, err := p.Kube.Live(ctx, o)
		if live != nil && !kube.IsIgnoredByFlux(live) {
			found[i].object = o
			found[i].Result, err = status.Compute(live)
		}
		return err
	})
	return slices.DeleteFunc(found, func(u unhealthy) bool {
		return u.Result == nil || u.Status == status.CurrentStatus
	})
}

// healthChecked lists the objects whose standard status decides whether a Kustomization with wait: true is ready.
func healthChecked(k *kustomizev1.Kustomization) (objects []*unstructured.Unstructured) {
	if !k.Spec.Wait || k.Status.Inventory == nil {
		return nil
	}
	var complaint string
	if meta.IsStatusConditionFalse(k.Status.Conditions, fluxmeta.HealthyCondition) {
		complaint = meta.FindStatusCondition(k.Status.Conditions, fluxmeta.HealthyCondition).Message
	}
	for _, entry := range k.Status.Inventory.Entries {
		id, err := object.ParseObjMetadata(entry.ID)
		// Flux's own kinds are in progress whenever they work, so they count only if Flux has complained of them.
		_, isFluxKind := flux.KindOf(id.GroupKind)
		counts := !isFluxKind || strings.Contains(complaint, ssautils.FmtObjMetadata(id)+" ")
		if err == nil && counts && !hasCustomCheck(k, id.GroupKind) {
			objects = append(objects, kube.New(id.GroupKind.WithVersion(entry.Version), id.Namespace, id.Name))
		}
	}
	return objects
}

func hasCustomCheck(k *kustomizev1.Kustomization, kind schema.GroupKind) bool {
	for _, check := range k.Spec.HealthCheckExprs {
		checked := schema.FromAPIVersionAndKind(check.APIVersion, check.Kind)
		if checked.Group == kind.Group && (checked.Kind == "" || checked.Kind == kind.Kind) {
			return true
		}
	}
	return false
}

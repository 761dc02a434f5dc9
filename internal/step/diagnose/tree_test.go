package diagnose

import (
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func failedKustomization(name string) *kustomizev1.Kustomization {
	k := appliedKustomization(name)
	k.Spec.Interval.Duration = time.Hour
	k.Status.Conditions = ready(metav1.ConditionFalse, fluxmeta.BuildFailedReason, "")
	return k
}

func TestTheHealthOfAKustomization(t *testing.T) {
	type kustomization = kustomizev1.Kustomization
	unchanged := func(*kustomization) {}
	behind := func(k *kustomization) { k.Status.LastAttemptedRevision = oldRevision }
	for name, c := range map[string]struct {
		start  func(name string) *kustomization
		change func(*kustomization)
		health Health
		rule   rule
	}{
		"ready":                     {appliedKustomization, unchanged, Healthy, rule{}},
		"ready at an older commit":  {appliedKustomization, behind, Progressing, rule{}},
		"ready with an older spec":  {appliedKustomization, func(k *kustomization) { k.Generation++ }, Progressing, rule{}},
		"failed":                    {failedKustomization, unchanged, Failed, applyInvalid},
		"failed at an older commit": {failedKustomization, behind, Failed, retryPending},
		"failed with an older spec": {failedKustomization, func(k *kustomization) { k.Generation++ }, Progressing, rule{}},
		"failed, and then suspended": {
			failedKustomization, func(k *kustomization) { k.Spec.Suspend = true }, Suspended, rule{},
		},
		"failed, and retries soon": {
			failedKustomization,
			func(k *kustomization) { k.Spec.RetryInterval = &metav1.Duration{Duration: 30 * time.Second} },
			Failed, retryPending,
		},
		"its health check was canceled": {
			failedKustomization,
			func(k *kustomization) { k.Status.Conditions[0].Reason = fluxmeta.HealthCheckCanceledReason },
			Failed, retryPending,
		},
		"ready at the commit of another source": {
			appliedKustomization,
			func(k *kustomization) {
				behind(k)
				k.Spec.SourceRef.Namespace = "other"
			},
			Healthy,
			rule{},
		},
	} {
		k := c.start("apps")
		c.change(k)
		node := State{}.newTree([]*kustomization{k}, nil, fetchedSource())[0]
		if node.Health != c.health || node.Health == Failed && node.rule != c.rule {
			t.Errorf("%s: got %s by %v, want %s by %v", name, node.Health, node.rule, c.health, c.rule)
		}
	}
}

func TestAFailedHelmReleaseEndsTheWaitOnlyOnceItIsStalled(t *testing.T) {
	for stalled, want := range map[metav1.ConditionStatus]time.Duration{
		metav1.ConditionFalse: untilTimeout, metav1.ConditionTrue: atOnce,
	} {
		release := &helmv2.HelmRelease{}
		release.Status.Conditions = append(ready(metav1.ConditionFalse, helmv2.InstallFailedReason, ""),
			metav1.Condition{Type: fluxmeta.StalledCondition, Status: stalled})
		cause := State{}.newTree(nil, []*helmv2.HelmRelease{release}, nil)[0].cause()
		if cause.patience != want {
			t.Errorf("Stalled is %s: got %v", stalled, cause)
		}
	}
}

func TestADependencyHasTheSameKindAndMayBeInAnotherNamespace(t *testing.T) {
	dependsOn := []fluxmeta.DependencyReference{{Namespace: "flux-system", Name: "db"}}
	shop := appliedKustomization("shop")
	shop.Namespace = "tenant"
	shop.Spec.DependsOn = dependsOn
	release := &helmv2.HelmRelease{Spec: helmv2.HelmReleaseSpec{DependsOn: dependsOn}}
	tree := State{}.newTree([]*kustomizev1.Kustomization{shop, failedKustomization("db")}, []*helmv2.HelmRelease{release}, nil)
	if len(tree) != 2 || len(tree[0].Dependents) != 1 || tree[0].Dependents[0].Name != "tenant/shop" {
		t.Errorf("got %d trees, and the first is %+v", len(tree), tree[0])
	}
}

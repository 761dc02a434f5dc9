package step

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// Watch says what the waits of a run look at.
type Watch struct {
	Root *kustomizev1.Kustomization
	// Controllers, if set, are watched instead of the two that every sync needs.
	Controllers []string
	// NewCredential says that the Git host may need a moment to know the credential.
	NewCredential bool
	// Applied is the revision that Flux has applied, if the fetch will bring no other. The apply then runs beside it.
	Applied string
}

// AwaitFetch asks for a fetch, and waits for it. It starts the watches that the later waits use.
func AwaitFetch(w Watch) Step {
	return Step{
		Permissions: diagnose.Permissions(w.Root),
		Starting:    "waiting for source-controller to fetch",
		Do: func(ctx context.Context, r *Run) error {
			r.watcher = diagnose.Watch(ctx, r.Set, w.Root)
			r.watcher.NewCredential = w.NewCredential
			if w.Controllers != nil {
				r.watcher.Controllers = w.Controllers
			}
			if w.Applied != "" {
				if err := r.watcher.AskApply(ctx, diagnose.SyncOf(w.Root), w.Applied); err != nil {
					return err
				}
			}
			return r.Timings.Time("fetch", func() (err error) {
				r.revision, err = r.watcher.Fetch(ctx, diagnose.SyncOf(w.Root))
				return err
			})
		},
	}
}

// IfOtherRevision runs a test only if the cluster has fetched something other than the branch's last known commit.
func IfOtherRevision(test Step) Step {
	if test.Do == nil {
		return test
	}
	return Step{Do: func(ctx context.Context, r *Run) error {
		if strings.HasSuffix(r.revision, r.Head.Commit()) {
			return nil
		}
		return test.Do(ctx, r)
	}}
}

// Together runs tests at the same time. If several fail, it returns the error of the first in the list.
func Together(tests ...Step) Step {
	tests = slices.DeleteFunc(tests, func(s Step) bool { return s.Do == nil })
	if len(tests) == 0 {
		return Step{}
	}
	return Step{Do: func(ctx context.Context, r *Run) error {
		errs := make([]error, len(tests))
		var group sync.WaitGroup
		for i, test := range tests {
			group.Go(func() { errs[i] = test.Do(ctx, r) })
		}
		group.Wait()
		return cmp.Or(errs...)
	}}
}

// AwaitApply waits until the root Kustomization has applied what was fetched. The changes are those that Flux makes.
// Flux applies a new revision without a request, and a request would then cause a second apply.
func AwaitApply(root *kustomizev1.Kustomization, request bool, changes []Change) Step {
	return Step{
		Changes:  changes,
		Starting: "waiting for kustomize-controller to apply",
		Do: func(ctx context.Context, r *Run) error {
			return r.Timings.Time("apply", func() error {
				if request {
					return r.watcher.Apply(ctx, diagnose.SyncOf(root), r.revision)
				}
				return r.watcher.Wait(ctx, r.watcher.ApplyHop("apply", diagnose.SyncOf(root), r.revision))
			})
		},
	}
}

// AwaitRollout waits until every pod of the controllers runs as it was applied.
func AwaitRollout(controllers []string) Step {
	if len(controllers) == 0 {
		return Step{}
	}
	return Step{
		Starting: "waiting for the controllers to roll out",
		Do:       func(ctx context.Context, r *Run) error { return r.watcher.Rollout(ctx, controllers) },
	}
}

// ConfirmObjects fails if an object is not as planned after Flux has applied the repository.
// The pin is what the source follows instead of the branch, if anything.
func ConfirmObjects(objects []*unstructured.Unstructured, pin string) Step {
	if len(objects) == 0 {
		return Step{}
	}
	return Step{Do: func(ctx context.Context, r *Run) error {
		return kube.ForEach(objects, func(_ int, planned *unstructured.Unstructured) error {
			live, err := r.Kube.Live(ctx, planned)
			if err != nil || live != nil && r.asPlanned(ctx, planned.DeepCopy(), live) {
				return wrap(err, "reading %s", ssautils.FmtUnstructured(planned))
			}
			if pin != "" {
				return &finding.NotSyncing{Cause: finding.SyncFollows.
					Failf("Flux has applied %s, in which %s differs from branch %s", pin,
						ssautils.FmtUnstructured(planned), r.Head.Branch).
					Fixf("%s", HowToRelease(pin, r.Head.Commit()))}
			}
			return &finding.NotSyncing{Cause: finding.SyncApply.
				Failf("Flux has applied the repository, but %s is not as planned", ssautils.FmtUnstructured(planned)).
				Fixf("run fluxstrap doctor, and look for a later commit or another Kustomization that changes it")}
		})
	}}
}

func (r *Run) asPlanned(ctx context.Context, planned, live *unstructured.Unstructured) bool {
	kube.InheritOwnerLabels(planned, live)
	if kube.Contains(live.Object, planned.Object) {
		return true
	}
	dryRun, err := r.Kube.DryRun(ctx, planned)
	return err != nil || kube.SameContent(live, dryRun) // without the dry run, a webhook may be the cause
}

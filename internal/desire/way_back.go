package desire

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
)

// A wayBack leads to an earlier Flux. It is found in Git's history, so any machine can find it.
type wayBack struct {
	version string
	// upgrades are the commits that have changed the version since, the newest first.
	upgrades []versionChange
	// instance is the manifest of the FluxInstance that ran Flux before a takeover; nil for none.
	instance []byte
}

type versionChange struct{ before, after *gitrepo.Snapshot }

// findWayBack returns a finding.Refusal if there is none.
func findWayBack(ctx context.Context, r *request, d *Desired) (wayBack, error) {
	way, untilCommit := wayBack{version: d.Installed.Version()}, ""
	if d.Installed.Objects == nil {
		return way, finding.Refuse(finding.FluxRollback.
			Failf("%s has no %s, so there is no upgrade to take back", d.Layout.Dir(), render.ComponentsFile).
			Fixf("under the Flux Operator, set spec.distribution.version of the FluxInstance"))
	}
	if r.cfg.RollbackTo != "" {
		saved, err := readBackup(r, d)
		if err != nil {
			return way, finding.Refuse(finding.FluxRollback.Failf("%s: %v", r.cfg.RollbackTo, err).
				Fixf("name the file that an upgrade of this cluster has saved, or use --rollback"))
		}
		way.instance, untilCommit = saved.instance, saved.commit
		if way.instance != nil && !r.cfg.Force {
			return way, finding.Refuse(finding.FluxRollback.Failf("at the time of that backup, the Flux Operator ran Flux").
				Fixf("to give Flux back to the operator, add --force"))
		} else if way.instance != nil {
			return way, nil
		}
	}
	file := d.Layout.File(render.ComponentsFile)
	r.Progress.Startf("looking for the earlier Flux in the history of %s", d.Base.Branch)
	for after := d.Base; after.Commit() != untilCommit; {
		before, err := r.History.Parent(ctx, after)
		switch {
		case err != nil:
			return way, err
		case before == nil || !before.Has(file):
			return way, finding.Refuse(noEarlierFlux(r, after))
		}
		change, earlier := versionChange{before, after}, way.version
		if slices.Contains(after.Differences(before), file) {
			earlier = render.VersionIn(before.Content(file))
		}
		switch after = before; {
		case earlier == way.version:
			continue
		case untilCommit == "" && flux.Older(way.version, earlier):
			return way, nil // the last change was a rollback, which this run finishes
		}
		way.version, way.upgrades = earlier, append(way.upgrades, change)
		if untilCommit == "" {
			break
		}
	}
	if !flux.Has(way.version, flux.StableAPIs) {
		return way, finding.Refuse(finding.FluxRollback.
			Failf("the earlier Flux is %s, and fluxstrap cannot install one before %s", way.version, flux.OldestVersion).
			Fixf("to leave this version, install another with --version"))
	}
	return way, nil
}

func noEarlierFlux(r *request, first *gitrepo.Snapshot) finding.Finding {
	if r.cfg.RollbackTo != "" {
		return finding.FluxRollback.
			Failf("%s is from before commit %.7s, which added Flux's files, or from another branch", r.cfg.RollbackTo,
				first.Commit()).
			Fixf("name a later backup; a takeover from Helm cannot be taken back")
	}
	return finding.FluxRollback.Failf("Flux has had the same version since commit %.7s added its files", first.Commit()).
		Fixf("to take back a takeover from the Flux Operator, name its backup with --rollback-to")
}

// A backup marks a point in time. None of its objects is applied, because the cluster may have newer ones.
type backup struct {
	// commit is the one that the cluster had applied.
	commit   string
	instance []byte
}

func readBackup(r *request, d *Desired) (saved backup, err error) {
	content, err := r.Machine.ReadFile(r.cfg.RollbackTo)
	if err != nil {
		return saved, err
	}
	objects, err := ssautils.ReadObjects(bytes.NewReader(content))
	if err != nil {
		return saved, fmt.Errorf("it is not a backup of fluxstrap: %w", err)
	}
	for _, k := range kube.AllAs[kustomizev1.Kustomization](objects, kustomizev1.KustomizationKind) {
		if k.Namespace == d.Layout.Namespace && render.Path(k) == d.Layout.Path {
			revision := cmp.Or(k.Status.LastAppliedRevision, k.Status.LastAttemptedRevision)
			saved.commit = revision[strings.LastIndexAny(revision, ":/")+1:]
		}
	}
	if saved.commit == "" {
		return saved, fmt.Errorf("it has no Kustomization that has applied %s, so it is not a backup of this cluster",
			render.Dotted(d.Layout.Path))
	}
	if i := slices.IndexFunc(objects, operator.IsInstance); i >= 0 {
		instance := kube.New(objects[i].GroupVersionKind(), objects[i].GetNamespace(), objects[i].GetName())
		instance.Object["spec"] = objects[i].Object["spec"]
		annotations := objects[i].GetAnnotations()
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		delete(annotations, operator.ReconcileAnnotation) // it was suspended for the takeover
		instance.SetAnnotations(annotations)
		saved.instance, err = yaml.Marshal(instance.Object)
	}
	return saved, err
}

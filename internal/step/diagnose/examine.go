package diagnose

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Examine says what is wrong at one moment, with no waiting and no request.
// Head is the commit that the branch is at; empty if that is not known.
func Examine(s State, root *kustomizev1.Kustomization, head string) finding.List {
	return slices.Concat(examineControllers(s), examineSync(s, root, head))
}

func examineControllers(s State) (findings finding.List) {
	if len(s.Deployments) == 0 {
		return finding.List{finding.ControllerRunning.Unknownf("no Flux Deployment was found in this namespace")}
	}
	names := flux.Core()
	for _, d := range s.Deployments {
		if !slices.Contains(names, d.Name) && *d.Spec.Replicas > 0 {
			names = append(names, d.Name)
		}
	}
	for _, name := range names {
		if d := kube.Named(s.Deployments, name); d != nil && rolledOut(d) && *d.Spec.Replicas > 0 {
			continue
		}
		switch causes := ControllerCause(s, name); {
		case causes != nil && causes[0].rule == restarted:
			findings = append(findings, Findings(causes, finding.Warn)...)
		case causes != nil:
			findings = append(findings, Findings(causes, finding.Fail)...)
		default:
			findings = append(findings, finding.ControllerRunning.Warnf("%s is not ready, but shows no error yet",
				name).Fixf("check again in a minute"))
		}
	}
	if findings == nil {
		return finding.List{finding.ControllerRunning.Passf("running: %s", flux.Short(names))}
	}
	return findings
}

func examineSync(s State, root *kustomizev1.Kustomization, head string) finding.List {
	source := kube.Named(s.Sources, root.Spec.SourceRef.Name)
	fetched := Revision(source)
	switch {
	case source == nil:
		return nil // reported with the install
	case Ready(source.Status.Conditions).Status == metav1.ConditionFalse:
		return Findings(SourceCause(source, false), finding.Fail)
	case s.awaitsRefetch(Ready(root.Status.Conditions)):
		return finding.List{finding.SyncArtifact.Warnf("Kustomization %s/%s %s", root.Namespace, root.Name, refetchMessage).
			With(progress(root)).Fixf("run fluxstrap verify, which waits for it and shows what blocks it")}
	case Ready(root.Status.Conditions).Status == metav1.ConditionFalse:
		return Findings(KustomizationCause(root), finding.Fail)
	case fetched == "" || root.Status.LastAppliedRevision != fetched:
		return finding.List{finding.SyncApply.Warnf("the latest fetched commit is not applied yet").
			With(progress(root)).Fixf("run fluxstrap verify, which waits for it and shows what blocks it")}
	case !strings.HasSuffix(fetched, head):
		return finding.List{finding.SyncFetch.Warnf("the cluster has fetched %s, but the branch is at %.7s",
			fetched, head).Fixf("wait for the next fetch, or run fluxstrap verify")}
	}
	return finding.List{finding.SyncApply.Passf("the last fetch and apply succeeded, at %s", fetched)}
}

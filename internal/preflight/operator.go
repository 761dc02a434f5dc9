package preflight

import (
	"cmp"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/fluxstrap/fluxstrap/internal/chart"
	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// operatorInstall has the checks of an install that writes no files, because a FluxInstance describes Flux.
func operatorInstall(s subject) finding.List {
	if !s.plan.Rendered {
		return all(reachable, repository, planned)(s)
	}
	return all(
		reachable, inCluster(failedReads, kubernetesVersion, permissions, controlPlane, terminating, admission),
		repository, tokenExpiry, push, credential, sharedSecret, hostKey, rootArtifact, planned, describedInstance,
		inCluster(otherManager, suspended, suspendedInstance, deleting, deletes),
		prerequisites, tree, undecryptable, instanceComponents, kinds, schemas,
		droppedFields, inCluster(capacity),
	)(s).Waive(s.Config.Allow)
}

func describedInstance(s subject) finding.List {
	o := s.plan.Operator
	return one(finding.OperatorInstance.Passf("%s describes Flux %s for the Flux Operator, so no file is written",
		o.File, cmp.Or(o.Described.Spec.Distribution.Version, "2.x")))
}

// otherManager keeps the operator from replacing a Flux that something else installed.
func otherManager(s subject) finding.List {
	i := slices.IndexFunc(s.Cluster.Controllers.Value, func(d *appsv1.Deployment) bool {
		return d.Name == flux.Kustomize && (!operator.Manages(d) || d.Namespace != s.Install.Namespace)
	})
	if i < 0 || s.plan.Operator.Live != nil {
		return nil
	}
	return append(handedOverLockdown(s), s.needsForce(finding.FluxForeign.
		Failf("the Flux in namespace %s is not this FluxInstance's, and the operator would replace it",
			s.Cluster.Controllers.Value[i].Namespace).
		Fixf("check the context; to hand that Flux over to the operator, add --force")))
}

func suspendedInstance(s subject) finding.List {
	if live := s.plan.Operator.Live; live == nil || !live.Suspended() {
		return nil
	}
	status := finding.Warn
	if s.plan.Kind != plan.Update {
		status = finding.Fail
	}
	return one(finding.SyncSuspended.Isf(status, "the FluxInstance is suspended, so the operator does not update or repair Flux").
		Fixf("resume it: kubectl -n %s annotate fluxinstance %s %s-", s.Install.Namespace, operator.InstanceName,
			operator.ReconcileAnnotation))
}

// instanceComponents finds objects of the repository whose controller the instance does not list.
func instanceComponents(s subject) finding.List {
	findings := controllersNeeded(s)
	for i, f := range findings {
		findings[i] = f.Fixf("add that to the components of the FluxInstance in %s", s.plan.Operator.File)
	}
	return findings
}

// rootArtifact judges the registry's answer for a root that is not in Git.
func rootArtifact(s subject) finding.List {
	source := s.plan.Source
	const fix = "set FLUXSTRAP_OCI_CREDS to user:password@host for that registry, or list the Secret under secrets in the config"
	switch err := s.plan.Evidence.RootArtifact; {
	case source.Kind == "GitRepository":
		return nil
	case err == nil:
		return one(finding.CredentialUsable.Passf("the cluster can pull %s", source.Spec.URL))
	case errors.Is(err, chart.ErrNotSupplied):
		return one(finding.CredentialUsable.Isf(s.missingAccess, "the root's source needs Secret %s, and nothing supplies it",
			source.Spec.SecretRef.Name).Fixf(fix))
	case errors.Is(err, chart.ErrDenied) && source.Spec.SecretRef == nil:
		return one(finding.CredentialUsable.Failf("%s cannot be pulled without a credential", source.Spec.URL).
			With(err.Error()).Fixf("set sync.pullSecret in the FluxInstance, and %s", fix))
	case errors.Is(err, chart.ErrDenied):
		return one(finding.CredentialUsable.Failf("the registry rejects the cluster's credential for %s", source.Spec.URL).
			With(err.Error()).Fixf(fix))
	case errors.Is(err, chart.ErrUnreachable), errors.Is(err, state.ErrUntested), kube.Classify(err) == kube.NoPermission:
		return one(finding.CredentialUsable.Unknownf("%s could not be tried from here: %v", source.Spec.URL, err))
	default:
		return one(finding.OperatorInstance.Failf("the root's artifact cannot be pulled from %s", source.Spec.URL).
			With(err.Error()).Fixf("push the artifact, or correct sync.url and sync.ref in the FluxInstance"))
	}
}

// foreignUnlessOperator lets uninstall remove a Flux together with its FluxInstance.
func foreignUnlessOperator(s subject) finding.List {
	if s.plan.Operator != nil {
		return nil
	}
	return foreign(s)
}

// driftOrInstance reports on the FluxInstance of a Flux that has one, in place of a comparison with Git.
func driftOrInstance(s subject) finding.List {
	if s.plan.Operator == nil {
		return drift(s)
	}
	live := s.plan.Operator.Live
	if causes := diagnose.InstanceCause(live, "the FluxInstance"); causes != nil {
		return diagnose.Findings(causes, finding.Fail)
	}
	if live.Suspended() {
		return suspendedInstance(s)
	}
	if !kube.IsReady(live.Status.Conditions) {
		return one(finding.OperatorInstance.Warnf("the FluxInstance is not Ready yet").
			Fixf("if this lasts, read the log of Deployment %s", operator.Name))
	}
	return one(finding.OperatorInstance.Passf("the Flux Operator runs this Flux, and its FluxInstance is Ready"))
}

package preflight

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

const waitFix = "if the cluster was just created, add --wait-for-cluster 5m"

// Reachable checks that the cluster answered, and showed Flux's namespace.
func Reachable(s *state.State) finding.List { return reachable(subject{State: s}) }

func reachable(s subject) finding.List {
	var network *net.OpError
	switch err := s.Cluster.Err; {
	case err == nil && apierrors.IsForbidden(s.Install.Err):
		return one(finding.ClusterReachable.Failf("you are not allowed to read Flux's objects in namespace %s",
			s.Install.Namespace).
			With(s.Install.Err.Error()).
			Fixf("use a context whose user has this permission, or ask for a Role that grants it"))
	case err == nil && s.Install.Err != nil:
		return one(finding.ClusterReachable.Failf("Flux's objects could not be read from the cluster").
			With(s.Install.Err.Error()).Fixf("check the API server, and your login"))
	case err == nil:
		return nil
	case s.Cluster.Context == "":
		return one(finding.ClusterReachable.Failf("%v", err).
			Fixf("set KUBECONFIG, or choose a cluster with --kubeconfig and --context"))
	case errors.As(err, &network):
		return one(finding.ClusterReachable.Failf("context %s cannot be reached", s.Cluster.Context).With(err.Error()).
			Fixf("check the context and the network; %s", waitFix))
	default:
		return one(finding.ClusterReachable.Failf("context %s does not work", s.Cluster.Context).With(err.Error()).
			Fixf("check its address, certificate and login; %s", waitFix))
	}
}

// failedReads stops a run whose plan would take what it could not read for something that is not there.
func failedReads(s subject) finding.List {
	var lines []string
	for _, err := range s.plan.Evidence.FailedReads {
		lines = append(lines, err.Error())
	}
	if lines == nil {
		return nil
	}
	return one(finding.ClusterReachable.Isf(s.missingAccess, "some of the cluster's objects could not be read").
		With(finding.First(5, unique(lines))...).
		Fixf("run again; if it fails again, check the API server and your permissions"))
}

func kubernetesVersion(s subject) finding.List {
	running, version := s.Cluster.Version, s.plan.Components.Version
	oldest, newest := flux.KubernetesRange(version)
	minor, floor := flux.Minor(running), flux.OldestKubernetes(version)
	if flux.Older(version, flux.OldestVersion) {
		return nil
	}
	if minor == 34 { // Flux's installation guide excludes v1.34.0
		floor = "v1.34.1"
	}
	switch {
	case flux.Older(running, floor):
		// Flux may work there all the same, and `flux bootstrap` does not check the version.
		return one(finding.ClusterVersion.Warnf("Flux %s is not supported on Kubernetes %s", version, running).
			Fixf("upgrade the cluster to %s or later", floor))
	case minor < oldest || minor > newest:
		return one(finding.ClusterVersion.Warnf("Flux %s is tested on Kubernetes 1.%d to 1.%d, and this is %s", version,
			oldest, newest, running))
	}
	return one(finding.ClusterVersion.Passf("Kubernetes %s is supported by Flux %s", running, version))
}

func permissions(s subject) finding.List {
	answer := s.plan.Evidence.MissingPermissions
	if answer.Err != nil {
		return one(finding.ClusterPermissions.Unknownf("could not check your permissions: %v", answer.Err))
	}
	missing := kube.DescribePermissions(answer.Value)
	// Binding a role needs the permissions that it gives, which no review of one verb shows.
	// The pods are only tried here: their ReplicaSets create them.
	forbidden := func(a plan.DryRun) bool { return kube.Classify(a.Err) == kube.NoPermission && a.GetKind() != "Pod" }
	if i := slices.IndexFunc(s.plan.Evidence.Flux, forbidden); i >= 0 && missing == nil && s.plan.AppliesDirectly() {
		refusal, _, _ := strings.Cut(s.plan.Evidence.Flux[i].Err.Error(), "\n")
		missing = []string{refusal}
	}
	if missing == nil {
		return nil
	}
	return one(finding.ClusterPermissions.Isf(s.missingAccess,
		"you do not have all the permissions that this run needs").With(missing...).
		Fixf("use a context with these permissions; a first install needs cluster-admin, " +
			"because it binds that role to Flux"))
}

// abandonedAfter is the age from which a Lease may just as well be left from a time when leader election was on.
const abandonedAfter = time.Hour

func controlPlane(s subject) (findings finding.List) {
	status := finding.Warn
	if s.makesPods() {
		status = finding.Fail
	}
	var hidden []string
	for _, name := range slices.Sorted(maps.Keys(s.Cluster.ControlPlane)) {
		leader := s.Cluster.ControlPlane[name]
		silent := leader.Silent.Round(time.Second)
		switch {
		case !leader.Known():
			hidden = append(hidden, name)
		case leader.Alive():
		case silent > abandonedAfter:
			findings = append(findings, finding.ClusterControlPlane.
				Warnf("%s may not be running: its Lease was last renewed %s ago", name, silent).
				Fixf("if it runs without leader election, delete the old Lease kube-system/%s", name))
		default:
			findings = append(findings, finding.ClusterControlPlane.Isf(status, "%s is not running, "+
				"so no pod would start: its Lease was last renewed %s ago", name, silent).
				Fixf("repair the control plane first"))
		}
	}
	if hidden != nil && s.makesPods() {
		findings = append(findings,
			finding.ClusterControlPlane.Unknownf("there is no Lease that shows whether %s is running",
				strings.Join(hidden, " or ")))
	}
	return findings
}

func (s subject) makesPods() bool {
	return slices.ContainsFunc(s.plan.Changed(), func(o *plan.Object) bool { return o.GetKind() == "Deployment" })
}

func terminating(s subject) (findings finding.List) {
	const fix = "run again when it is gone; if it is stuck, remove its finalizers, " +
		"once you are sure that nothing needs them"
	holders := func(keep func(kind, namespace string) bool) (names []string) {
		for _, o := range s.Cluster.Objects.Value {
			if len(o.GetFinalizers()) > 0 && keep(o.GetKind(), o.GetNamespace()) {
				names = append(names,
					fmt.Sprintf("%s has the finalizers %s", ssautils.FmtUnstructured(o),
						strings.Join(o.GetFinalizers(), ", ")))
			}
		}
		return finding.First(5, names)
	}
	if namespace := s.Cluster.Namespace.Value; namespace != nil && namespace.DeletionTimestamp != nil {
		f := finding.ClusterTerminating.Failf("namespace %s is being deleted", namespace.Name).Fixf(fix)
		for _, c := range namespace.Status.Conditions {
			if c.Status == corev1.ConditionTrue {
				f = f.With(c.Message)
			}
		}
		findings = append(findings, f.With(holders(func(_, in string) bool { return in == namespace.Name })...))
	}
	for _, crd := range s.Cluster.CRDs.Value {
		if crd.DeletionTimestamp != nil {
			findings = append(findings, finding.ClusterTerminating.Failf("CRD %s is being deleted", crd.Name).
				With(holders(func(kind, _ string) bool { return kind == crd.Spec.Names.Kind })...).Fixf(fix))
		}
	}
	return findings
}

func admission(s subject) finding.List {
	var refusals []string
	var refused, unasked int
	for _, a := range s.plan.Evidence.Flux {
		switch kube.Classify(a.Err) {
		case kube.Denied, kube.Malformed, kube.Immutable:
			refused++
			refusals = append(refusals, fmt.Sprintf("%s: %v", ssautils.FmtUnstructured(a.Unstructured), a.Err))
		case kube.Unanswered, kube.NoSuchKind, kube.NoPermission:
			unasked++
		case kube.Accepted:
		}
	}
	switch asked := len(s.plan.Evidence.Flux); {
	case refused > 0:
		return one(finding.ClusterAdmission.Failf("the cluster would reject %d of Flux's objects", refused).
			With(finding.First(2, refusals)...).
			Fixf("change that webhook or policy, exempt Flux from it, or patch the object to comply; " +
				"to change an immutable field, delete the object first"))
	case unasked > 0 || s.plan.Evidence.PodsUntried:
		return one(finding.ClusterAdmission.Unknownf("%d of Flux's objects pass a dry run; "+
			"the others can be tested only after the install has started", asked-unasked).AsMinor())
	case asked > 0:
		return one(finding.ClusterAdmission.Passf("the cluster accepts Flux's objects in a dry run"))
	}
	return nil
}

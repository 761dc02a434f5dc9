package diagnose

import (
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

func TestAMissingArtifactIsNormalOnlyWhileSourceControllerStarts(t *testing.T) {
	runsFor := func(age time.Duration) stateChange {
		return func(s *State) {
			s.Time, s.Deployments[0].Status.AvailableReplicas = time.Now(), 1
			s.Pods[0].Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{
				StartedAt: metav1.NewTime(s.Time.Add(-age)),
			}
		}
	}
	const notFound = "Source is not ready, artifact not found, retrying in 30s"
	for name, c := range map[string]struct {
		controller stateChange
		message    string
		isNormal   bool
	}{
		"the pod is new":               {runsFor(time.Minute), notFound, true},
		"the pod is not ready":         {podRunning, notFound, true},
		"the pod is old":               {runsFor(time.Hour), notFound, false},
		"the Deployment is not listed": {deploymentDeleted, notFound, false},
		"the words of helm-controller": {runsFor(time.Minute), "Source not ready: artifact not found.", true},
		"the download was cut":         {runsFor(time.Minute), "failed to download archive: connection refused", true},
		"the source has no artifact":   {runsFor(time.Minute), "Source artifact not found, retrying in 30s", false},
		"the path is wrong":            {runsFor(time.Minute), "kustomization path not found", false},
	} {
		s, root := startingController(c.controller), appliedKustomization("flux-system")
		s.Sources = append(s.Sources, fetchedSource())
		root.Status.Conditions = ready(metav1.ConditionFalse, fluxmeta.ArtifactFailedReason, c.message)
		status := examineSync(s, root, "")[0].Status
		health := s.newTree([]*kustomizev1.Kustomization{root}, nil, nil)[0].Health
		if (status == finding.Warn) != c.isNormal || (health == Progressing) != c.isNormal {
			t.Errorf("%s: the finding is %s, and the Kustomization is %s", name, status, health)
		}
	}
}

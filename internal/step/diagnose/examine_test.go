package diagnose

import (
	"fmt"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	headCommit   = "2222222"
	headRevision = "main@sha1:" + headCommit
	oldRevision  = "main@sha1:1111111"
)

func fetchedSource() *sourcev1.GitRepository {
	source := &sourcev1.GitRepository{ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: "flux-system"}}
	source.Kind = sourcev1.GitRepositoryKind
	source.Status.Conditions = ready(metav1.ConditionTrue, "", "")
	source.Status.Artifact = &fluxmeta.Artifact{Revision: headRevision}
	return source
}

func appliedKustomization(name string) *kustomizev1.Kustomization {
	k := &kustomizev1.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: name}}
	k.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: sourcev1.GitRepositoryKind, Name: "flux-system"}
	k.Status.Conditions = ready(metav1.ConditionTrue, "", "")
	k.Status.LastAppliedRevision = headRevision
	k.Status.LastAttemptedRevision = headRevision
	return k
}

func healthyState() State {
	return State{
		Deployments:    []*appsv1.Deployment{readyDeployment(sourceController), readyDeployment(kustomizeController)},
		Sources:        []*sourcev1.GitRepository{fetchedSource()},
		Kustomizations: []*kustomizev1.Kustomization{appliedKustomization("flux-system")},
	}
}

func rootFails(s *State) {
	s.Kustomizations[0].Status.Conditions = ready(metav1.ConditionFalse, fluxmeta.BuildFailedReason, "")
}

func TestExamine(t *testing.T) {
	const running, applied = "controller.running pass", "sync.apply pass"
	unchanged := func(*State) {}
	for name, c := range map[string]struct {
		change stateChange
		head   string
		want   []string
	}{
		"all is well":              {unchanged, headCommit, []string{running, applied}},
		"the head is not known":    {unchanged, "", []string{running, applied}},
		"the branch is ahead":      {unchanged, "3333333", []string{running, "sync.fetch warn"}},
		"a controller is deleted":  {deploymentDeleted, headCommit, []string{"controller.running fail", applied}},
		"a controller is stopped":  {scaledToZero, headCommit, []string{"controller.running fail", applied}},
		"the root fails":           {rootFails, headCommit, []string{running, "sync.apply fail"}},
		"the source is not listed": {func(s *State) { s.Sources = nil }, headCommit, []string{running}},
		"no Deployment is visible": {
			func(s *State) { s.Deployments = nil }, headCommit, []string{"controller.running unknown", applied},
		},
		"a controller is starting": {
			func(s *State) { s.Deployments[0].Status.AvailableReplicas = 0 },
			headCommit,
			[]string{"controller.running warn", applied},
		},
		"an optional controller is stopped": {
			func(s *State) {
				s.Deployments = append(s.Deployments, readyDeployment("helm-controller"))
				*s.Deployments[2].Spec.Replicas = 0
			},
			headCommit,
			[]string{running, applied},
		},
		"the last fetch is not applied": {
			func(s *State) { s.Kustomizations[0].Status.LastAppliedRevision = oldRevision },
			headCommit,
			[]string{running, "sync.apply warn"},
		},
		"a failed fetch is reported before a failed apply": {
			func(s *State) {
				rootFails(s)
				s.Sources[0].Status.Conditions = ready(metav1.ConditionFalse, "", "no such host")
			},
			headCommit,
			[]string{running, "sync.fetch fail"},
		},
	} {
		state := healthyState()
		c.change(&state)
		var got []string
		for _, f := range Examine(state, state.Kustomizations[0], c.head) {
			got = append(got, fmt.Sprintf("%s %s", f.ID, f.Status))
		}
		if strings.Join(got, ", ") != strings.Join(c.want, ", ") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

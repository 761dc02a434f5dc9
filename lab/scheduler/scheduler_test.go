// Package scheduler_test holds placement's verdicts against the real kube-scheduler, on seeded random clusters.
package scheduler_test

import (
	"os"
	"slices"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// An outcome is what the real control plane made of a scenario.
type outcome struct {
	placed  bool     // every Deployment was rolled out
	evicted []string // the fillers that were preempted, as namespace/name
}

func (o outcome) fits() bool { return o.placed && len(o.evicted) == 0 }

func TestPlacementAgreesWithScheduler(t *testing.T) {
	cases := 30
	if os.Getenv("LAB_LONG") != "" {
		cases = 500
	}
	c := startCluster(t)
	verdicts := map[placement.Verdict]int{}
	var ran, fit, preempt, dependsFit int
	for seed := range cases {
		s := newScenario(seed)
		t.Run(s.name, func(t *testing.T) {
			verdict, got := compare(t, begin(t, c, s))
			ran++
			verdicts[verdict]++
			if got.fits() {
				fit++
			}
			if got.fits() && verdict == placement.Depends {
				dependsFit++
			}
			if len(got.evicted) > 0 {
				preempt++
			}
		})
	}
	t.Logf("the scheduler: of %d cases %d fit and %d did not; %d evicted a filler", ran, fit, ran-fit, preempt)
	t.Logf("placement: %v; depends is %d%%, and %d of those fit", verdicts, 100*verdicts[placement.Depends]/max(ran, 1), dependsFit)
	// A few cases picked with -run need not be balanced.
	if ran == cases && (3*fit < ran || 3*(ran-fit) < ran || preempt == 0) {
		t.Error("the cases are lopsided: want a third that fit, a third that do not, and some that preempt")
	}
}

func compare(t *testing.T, r *trial) (placement.Verdict, outcome) {
	t.Helper()
	predicted := r.predict()
	deployments := r.apply()
	if predicted.Verdict == placement.Fits {
		// A starved controller can look like a settled one, and must not fail the test.
		r.await("every pod is placed, as predicted", func() bool { return all(deployments, r.rolledOut) })
	}
	got := outcome{placed: r.settle(deployments)}
	for _, filler := range r.fillers {
		if r.preempted[filler.Name] != nil {
			got.evicted = append(got.evicted, filler.Namespace+"/"+filler.Name)
		}
	}
	switch {
	case predicted.Verdict == placement.Fits && len(r.preempted) > 0:
		t.Errorf("placement said fits, but the scheduler preempted\n%s", r)
	case (predicted.Verdict == placement.Evicts || predicted.Verdict == placement.Stuck) && got.fits():
		t.Errorf("a false refusal: placement said %v %v\n%s", predicted.Verdict, predicted.Pending, r)
	case !all(got.evicted, func(name string) bool { return slices.Contains(predicted.AtRisk, name) }):
		t.Errorf("the scheduler evicted %v, but only %v were at risk\n%s", got.evicted, predicted.AtRisk, r)
	}
	return predicted.Verdict, got
}

func startCluster(t *testing.T) *cluster.Cluster {
	t.Helper()
	l, err := lab.Start(t.Context(), os.Stderr)
	check(t, err)
	t.Cleanup(l.Close)
	c, err := l.NewCluster(t.Context(), cluster.Options{NoNodes: true})
	check(t, err)
	check(t, c.Apply(t.Context(), classes))
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

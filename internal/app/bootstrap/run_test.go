package bootstrap

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/step"
)

// This test fails if a new flux2 changes the order of its calls, which the order of our writes depends on.
func TestPhasesRunInOrderUntilOneFails(t *testing.T) {
	phases := []step.Phase{
		step.Repository, step.Components, step.Secret, step.Sync, step.Fetch, step.Apply, step.Rollout, step.Cleanup,
	}
	errBroken := errors.New("broken")
	for i, failing := range phases {
		var ran []step.Phase
		var steps step.List
		for _, phase := range slices.Backward(append(phases, step.Manual)) {
			steps.Add(phase, step.Step{Do: func(context.Context, *step.Run) error {
				if ran = append(ran, phase); phase == failing {
					return errBroken
				}
				return nil
			}})
		}
		err := Run(t.Context(), &step.Run{}, steps)
		if !errors.Is(err, errBroken) || !slices.Equal(ran, phases[:i+1]) {
			t.Errorf("with a failure in phase %d, the phases %v ran, and the error was %v", failing, ran, err)
		}
	}
}

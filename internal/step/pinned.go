package step

import (
	"context"
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// AwaitRelease ends a run whose cluster follows a pin, such as "tag v1", that does not have the planned files yet.
func AwaitRelease(pin string) Step {
	return Step{
		Changes: onHost("await", "your release of the commit, because the cluster syncs from %s", pin),
		Do: func(_ context.Context, r *Run) error {
			return &finding.Waiting{For: "you to " + HowToRelease(pin, r.Head.Commit())}
		},
	}
}

// PlanAgainUnlessFetched makes the run plan again if AwaitFetch has brought another revision than this one.
func PlanAgainUnlessFetched(revision string) Step {
	return Step{Do: func(_ context.Context, r *Run) error {
		if r.revision != revision {
			return ErrPlanAgain
		}
		return nil
	}}
}

// HowToRelease says what makes a cluster that follows a pin fetch a commit.
func HowToRelease(pin, commit string) string {
	switch kind, _, _ := strings.Cut(pin, " "); kind {
	case "semver":
		return fmt.Sprintf("make a tag on commit %.7s that is the highest in %s", commit, pin)
	case "commit":
		return fmt.Sprintf("point the source at commit %.7s, instead of %s", commit, pin)
	}
	return fmt.Sprintf("make a tag on commit %.7s and point the source at it, or move %s there", commit, pin)
}

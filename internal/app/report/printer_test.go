package report

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

func TestExitCodes(t *testing.T) {
	failure := finding.CapacityFit.Failf("full")
	for err, want := range map[error]int{
		nil: 0, errors.New("x"): 1, config.Errorf("x"): 2, finding.Refuse(failure): 3, ErrDeclined: 3, ErrChanges: 6,
		fmt.Errorf("waiting: %w", &finding.NotSyncing{Cause: failure}):             4,
		errors.Join(finding.Refuse(failure), nil):                                  3,
		errors.Join(finding.Refuse(failure), errors.New("the key is still there")): 1,
	} {
		if _, got := outcomeOf(t.Context(), err); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if _, got := outcomeOf(interrupted, errors.New("x")); got != 130 {
		t.Errorf("an interrupt: got %d", got)
	}
}

func TestOthersTextStaysText(t *testing.T) {
	const token = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"
	const hostile = "a\x1b[2Jb\x1b]0;title\x07c\rd\u009b31m\u202ee " + token
	for _, output := range []config.Output{config.Text, config.JSON} {
		var out strings.Builder
		p := New(Streams{Out: &out, Err: &out}, "install", config.Run{Output: output})
		p.Target(Target{Context: hostile})
		p.Progress(finding.Event{Kind: finding.Changed, Text: hostile})
		edits := gitrepo.Edits{hostile: []byte(hostile + "\n---\nkind: Secret\nstringData: {a: planted}\n")}
		p.Plan(&plan.Plan{Steps: step.List{step.Push(step.Commit{Base: &gitrepo.Snapshot{}, Edits: edits})}}, true)
		p.Finish(
			t.Context(),
			errors.Join(
				finding.Refuse(finding.SyncFetch.Failf(hostile).With(hostile).Fixf(hostile)),
				errors.New(hostile),
			),
		)
		if text := out.String(); strings.ContainsAny(text, "\x1b\x07\r\u009b\u202e") || strings.Contains(text, token) ||
			strings.Contains(text, "planted") ||
			!strings.Contains(text, "abc") {
			t.Errorf("%s: %q", output, text)
		}
	}
}

package report

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestAFleetTakesItsMostSeriousOutcome(t *testing.T) {
	refused, waiting := finding.Refuse(finding.RepoPush.Failf("no")), &finding.Waiting{For: "a merge"}
	for _, tt := range []struct {
		first, second error
		changed       bool
		want          int
	}{
		{nil, nil, true, 0},
		{nil, ErrChanges, false, 6},
		{waiting, ErrSkipped, true, 5},
		{ErrSkipped, refused, false, 3},
		{nil, refused, true, 1},
		{errors.New("odd"), &finding.NotSyncing{Cause: finding.SyncFetch.Failf("no")}, false, 4},
	} {
		fleet := New(Streams{Out: io.Discard, Err: io.Discard}, "install", config.Run{})
		first, second := fleet.Member("a", 1), fleet.Member("b", 2)
		if tt.changed {
			first.Progress(finding.Event{Kind: finding.Changed, Text: "pushed"})
		}
		first.End(t.Context(), tt.first)
		second.End(t.Context(), tt.second)
		if got := fleet.Finish(t.Context(), ErrMembers); got != tt.want {
			t.Errorf("%v and %v: got exit code %d, want %d", tt.first, tt.second, got, tt.want)
		}
	}
}

func TestAProposalKeepsOthersTextAsText(t *testing.T) {
	p := New(Streams{Out: io.Discard, Err: io.Discard}, "install", config.Run{})
	p.Findings(finding.List{finding.BuildChild.Warnf("``<img> @team").With("fixes #1\n# heading")})
	body := Proposal([]*Printer{p})
	for _, want := range []string{"``` ``<img> @team ```\n", "\n  - `fixes #1`\n  - `# heading`"} {
		if !strings.Contains(body, want) {
			t.Errorf("no %q in:\n%s", want, body)
		}
	}
	p.Findings(finding.List{finding.BuildChild.Warnf("%s", strings.Repeat("x", 70_000))})
	if body := Proposal([]*Printer{p}); len(body) > 65_536 || !strings.Contains(body, "too long") {
		t.Errorf("a body of %d bytes", len(body))
	}
}

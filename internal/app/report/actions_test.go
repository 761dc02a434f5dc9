package report

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/step"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// jobStep is a Printer in a job.
type jobStep struct {
	*Printer
	stdout, stderr strings.Builder
}

func newStep(t *testing.T, output config.Output) *jobStep {
	s, dir := &jobStep{}, t.TempDir()
	s.Printer = New(Streams{Out: &s.stdout, Err: &s.stderr}, "install", config.Run{Output: output})
	s.job = &job{workspace: dir, summary: filepath.Join(dir, "summary"), outputs: filepath.Join(dir, "outputs")}
	return s
}

// commands returns the lines that a runner would try to obey.
func commands(log string) []string {
	return slices.DeleteFunc(strings.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' }), func(line string) bool {
		return !strings.HasPrefix(strings.TrimSpace(line), "::") && !strings.Contains(line, "##[")
	})
}

func contentOf(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestOnlyAProcessInAJobReportsToIt(t *testing.T) {
	own := Streams{Out: os.Stdout, Err: os.Stderr}
	t.Setenv("GITHUB_ACTIONS", "true")
	if findJob(own) == nil || findJob(Streams{Err: &strings.Builder{}}) != nil {
		t.Error("want a job for the process's own streams alone")
	}
	t.Setenv("GITHUB_ACTIONS", "false")
	if findJob(own) != nil {
		t.Error("want no job outside GitHub Actions")
	}
}

func TestAnnotationsOfAFleet(t *testing.T) {
	s := newStep(t, config.JSON)
	edge, eu, us, asia := s.Member("edge", 1), s.Member("eu", 1), s.Member("us", 1), s.Member("asia", 1)
	edge.Findings(finding.List{finding.SyncTree.Passf("fine"), finding.SyncFetch.Unknownf("not seen"), finding.SyncTree.Warnf("slow")})
	edge.End(t.Context(), finding.Refuse(finding.CapacityFit.Failf("100%% full, %%0A").With("n1").Fixf("add a node")))
	eu.PullRequest(PullRequest{URL: "https://git.example.com/pull/1\noutcome=done"})
	eu.End(t.Context(), &finding.Waiting{For: "a merge"})
	us.End(t.Context(), ErrChanges)
	asia.End(t.Context(), errors.New("broken"))
	s.Finish(t.Context(), ErrMembers)

	want := []string{
		"::warning title=fluxstrap edge%3A sync.tree::slow",
		"::error title=fluxstrap edge%3A capacity.fit::100%25 full, %250A%0An1%0AFix: add a node",
		"::notice title=fluxstrap eu::Waiting for a merge. Then run the same command again.",
		"::error title=fluxstrap us::changes (exit code 6)",
		"::error title=fluxstrap asia::broken",
	}
	if got := commands(s.stderr.String()); !slices.Equal(got, want) || !json.Valid([]byte(s.stdout.String())) {
		t.Errorf("got %q beside\n%s", got, &s.stdout)
	}
	if got := contentOf(t, s.job.outputs); got != "outcome=error\nexit-code=1\npull-request-url=https://git.example.com/pull/1 outcome=done\n" {
		t.Errorf("outputs: %q", got)
	}
	if got := contentOf(t, s.job.summary); !strings.HasPrefix(got, "## fluxstrap install: error\n") || !strings.Contains(got, "`add a node`") {
		t.Errorf("summary:\n%s", got)
	}
}

func TestAConfigErrorIsAnnotatedAtItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"size: small\nprofil: minimal\n": ",file=sub/a%2Cb.yaml,line=2::",
		"\n\nsize: tiny\n":               ",file=sub/a%2Cb.yaml,line=3::",
		"size: small\n\nrepo: a: b\n":    ",file=sub/a%2Cb.yaml,line=3::",
	} {
		s := newStep(t, config.Text)
		folder := filepath.Join(s.job.workspace, "sub")
		if err := errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "a,b.yaml"), []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
		t.Chdir(folder)
		_, err := config.Load("a,b.yaml", pflag.NewFlagSet("", pflag.ContinueOnError))
		s.Finish(t.Context(), errors.Join(err, config.Errorf("example.com:443: no file")))
		got := commands(s.stderr.String())
		if len(got) != 2 || !strings.HasPrefix(got[0], "::error title=fluxstrap"+want) || strings.Contains(got[1], "file=") {
			t.Errorf("%q: got %q", content, got)
		}
	}
}

func TestOthersTextIsNoWorkflowCommand(t *testing.T) {
	for _, hostile := range []string{
		"::add-mask::x", " \t\u00a0\u2028::add-mask::x", "a\n::add-mask::x", "a\r::add-mask::x", ":\x1b[0m:add-mask::x", "::::add-mask::x",
		"a ##[add-mask]x", "###[[add-mask]x", "#\x1b[0m#[add-mask]x",
	} {
		for _, output := range []config.Output{config.Text, config.JSON, config.JUnit} {
			s := newStep(t, output)
			for _, p := range []*Printer{s.Printer, s.Member("edge", 1)} {
				p.Target(Target{Repository: hostile})
				p.Progress(finding.Event{Kind: finding.Changed, Text: hostile})
				p.Plan(&plan.Plan{Steps: step.List{step.Push(step.Commit{Base: &gitrepo.Snapshot{}, Edits: gitrepo.Edits{hostile: []byte(hostile)}})}}, true)
				p.diff(Change{Diff: strings.Join(cleanAll([]string{" " + hostile}), "\n")}) // a line that the edit leaves as it is
				p.Tree(diagnose.Diagnosis{Tree: diagnose.Tree{{Health: diagnose.Failed, Message: hostile}}})
				p.Images([]sizing.Image{{Name: hostile}})
				p.PublicKey(hostile, hostile)
				p.End(t.Context(), errors.New(hostile))
			}
			s.Finish(t.Context(), finding.Refuse(finding.SyncFetch.Failf("%s", hostile).With(hostile).Fixf("%s", hostile)))

			foreign := slices.DeleteFunc(commands(s.stderr.String()), func(line string) bool {
				return strings.HasPrefix(line, "::error title=fluxstrap") && !strings.Contains(line, "##[")
			})
			if foreign = append(foreign, commands(s.stdout.String())...); len(foreign) > 0 || !strings.Contains(s.stdout.String(), "add-mask") {
				t.Errorf("%q as %s: want the text, and no command; got %q", hostile, output, foreign)
			}
			var read Result
			if output == config.JSON && (json.Unmarshal([]byte(s.stdout.String()), &read) != nil || read.Target.Repository != clean(hostile)) {
				t.Errorf("%q: JSON does not give the text back:\n%s", hostile, &s.stdout)
			}
		}
	}
}

func TestTheSummaryStaysWithinItsLimit(t *testing.T) {
	for _, earlier := range []int{0, summaryLimit / 2, summaryLimit - 10} {
		s, before := newStep(t, config.Text), strings.Repeat("\n", earlier)
		if err := appendTo(s.job.summary, before); err != nil {
			t.Fatal(err)
		}
		for i := range 1100 {
			s.result.Findings = append(s.result.Findings, finding.SyncTree.Passf("%d %s", i, strings.Repeat("<b>", 340)))
		}
		code := s.Finish(t.Context(), nil)

		summary := contentOf(t, s.job.summary)
		if full := earlier == summaryLimit-10; full && (summary != before || !strings.Contains(s.stderr.String(), "::warning title=fluxstrap::cannot report")) {
			t.Errorf("want a warning, and no more in a full summary: %s", &s.stderr)
		} else if !full && (!strings.HasPrefix(summary, before+"## ") || !strings.Contains(summary, "<b>`\n\nThe rest is too long")) {
			t.Errorf("after %d bytes: want whole lines and a note, got …%s", earlier, summary[len(summary)-100:])
		}
		if len(summary) > summaryLimit || code != 0 {
			t.Errorf("%d bytes, and exit code %d", len(summary), code)
		}
	}
}

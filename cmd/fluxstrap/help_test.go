package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/fluxstrap/fluxstrap/docs"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/preflight/rules"
)

var update = flag.Bool("update", false, "write the golden files again")

func output(t *testing.T, plugin bool, args ...string) string {
	t.Helper()
	var out strings.Builder
	if code := run(t.Context(), args, report.Streams{Out: &out, Err: &out, Plugin: plugin}); code != 0 {
		t.Fatalf("%s: exit code %d:\n%s", args, code, &out)
	}
	return out.String()
}

// The help of every command is a golden file, so that a change of wording is seen in review.
func TestHelp(t *testing.T) {
	pages := map[string][]string{"fluxstrap": {"--help"}}
	for _, cmd := range new(cli).root().Commands() {
		if cmd.IsAvailableCommand() {
			pages[cmd.Name()] = []string{cmd.Name(), "--help"}
		}
		if cmd.IsAvailableCommand() && strings.Contains(output(t, false, cmd.Name(), "--help"), "--help-all`") {
			pages[cmd.Name()+"-all"] = []string{cmd.Name(), "--help-all"}
		}
	}
	for name, args := range pages {
		got, file := output(t, false, args...), filepath.Join("testdata", name+".txt")
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || string(want) != got {
			t.Errorf("%s is out of date (%v); run: go test ./cmd/fluxstrap -update", file, err)
		}
		for line := range strings.SplitSeq(got, "\n") {
			if utf8.RuneCountInString(line) > helpWidth {
				t.Errorf("%s: this line is wider than %d columns: %s", name, helpWidth, line)
			}
		}
	}
}

func TestTheHelpFitsOnAScreenAndHelpAllHasEveryFlag(t *testing.T) {
	const screen = 44
	for _, cmd := range new(cli).root().Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		short, all := output(t, false, cmd.Name(), "--help"), output(t, false, cmd.Name(), "--help-all")
		if lines := strings.Count(short, "\n"); lines > screen {
			t.Errorf("%s --help has %d lines, want at most %d", cmd.Name(), lines, screen)
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && !strings.Contains(all, " --"+f.Name+" ") {
				t.Errorf("%s --help-all lacks --%s", cmd.Name(), f.Name)
			}
		})
	}
}

func TestAsAPluginOfTheFluxCLI(t *testing.T) {
	for _, args := range [][]string{{"--help"}, {"install", "--help"}, {"explain", "--help"}} {
		help := output(t, true, args...)
		if !strings.Contains(help, "Usage:\n  flux strap ") || strings.Contains(help, "\n  fluxstrap ") {
			t.Errorf("%s: want only commands that start with flux strap:\n%s", args, help)
		}
	}
	// The flux CLI passes on the words after "strap", and reads a directive from the last line.
	if got := output(t, true, "__complete", "verify", "--probe", ""); !strings.Contains(got, "passive\n:4\n") {
		t.Errorf("completion: %s", got)
	}
}

func TestEveryCheckIsExplained(t *testing.T) {
	page, err := os.ReadFile("../../docs/checks.md")
	if err != nil {
		t.Fatal(err)
	}
	if rows := strings.Count(string(page), "` | yes | ") + strings.Count(string(page), "` | no | "); rows != len(docs.Checks()) {
		t.Errorf("checks.md has %d checks, and explain knows %d", rows, len(docs.Checks()))
	}
	for _, check := range docs.Checks() {
		if text := output(t, false, "explain", check.ID); !strings.Contains(text, "\nMeaning\n") || !strings.Contains(text, "\nFix\n") {
			t.Errorf("want a meaning and a fix:\n%s", text)
		}
	}
}

func TestEveryIDOfARuleIsExplained(t *testing.T) {
	for _, rule := range rules.All() {
		for _, id := range rule.IDs {
			if text := output(t, false, "explain", string(id)); !strings.HasPrefix(text, string(id)+"\n") {
				t.Errorf("want the row of %s in docs/checks.md, got:\n%s", id, text)
			}
		}
	}
}

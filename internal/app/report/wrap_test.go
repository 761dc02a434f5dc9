package report

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
)

func TestWrap(t *testing.T) {
	for _, tt := range []struct {
		text  string
		width int
		want  string
	}{
		{"Fix: \tadd a node", 0, "Fix: add a node"},
		{"Fix: \tuse a smaller size, or add --allow capacity.fit", 34, "Fix: use a smaller size, or add\n     --allow capacity.fit"},
		{"  an indented line keeps its indentation", 30, "  an indented line keeps its\n  indentation"},
		{"see https://git.example.com/acme/a-long-name/pull/1", 30, "see\nhttps://git.example.com/acme/a-long-name/pull/1"},
		{"one  two  three  four  \ta last column", 30, "one  two  three  four\n    a last column"},
		{"Install Flux on cluster staging? [y/N]: ", 39, "Install Flux on cluster staging? [y/N]: "},
	} {
		if got := Wrap(tt.text, tt.width); got != tt.want {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}

func TestWrappedTextFitsAndLosesNoWord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"a", "--dry-run", "設定", bold("Fix:"), "kustomize-controller", "→", ""}
	for range 500 {
		var text string
		for range random.IntN(60) {
			text += words[random.IntN(len(words))] + " "
		}
		line, width := row("✗", "Label", text), minWidth+random.IntN(40)
		wrapped := Wrap(line, width)
		if !slices.Equal(strings.Fields(wrapped), strings.Fields(line)) {
			t.Fatalf("%q became %q", line, wrapped)
		}
		for part := range strings.Lines(wrapped) {
			if ansi.StringWidth(strings.TrimRight(part, " \n")) > width {
				t.Fatalf("%q is wider than %d", part, width)
			}
		}
	}
}

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
)

func TestManPages(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	var out strings.Builder
	folder := filepath.Join(home, "man")
	if code := run(t.Context(), []string{"man", folder}, report.Streams{Out: &out, Err: &out}); code != 0 {
		t.Fatalf("exit code %d: %s", code, &out)
	}
	page, err := os.ReadFile(filepath.Join(folder, "fluxstrap-install.1"))
	if err != nil || !strings.Contains(string(page), "--ssh-rsa-bits") || strings.Contains(string(page), home) {
		t.Errorf("want all flags, and nothing of the packager's home (%v):\n%s", err, page)
	}
}

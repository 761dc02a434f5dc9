package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
)

// A workstation is an empty folder, with no cluster.
type workstation struct{ *testing.T }

func newWorkstation(t *testing.T) workstation {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "none")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	return workstation{t}
}

func (w workstation) write(file, content string) {
	w.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		w.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		w.Fatal(err)
	}
}

// run wants an exit code, and each phrase in the output.
func (w workstation) run(line string, code int, phrases ...string) {
	w.Helper()
	var out strings.Builder
	got := run(w.Context(), strings.Fields(line), report.Streams{In: strings.NewReader(""), Out: &out, Err: &out})
	for _, phrase := range append(phrases, "") {
		if got != code || !strings.Contains(out.String(), phrase) {
			w.Fatalf("%s: want exit %d and %q, got %d:\n%s", line, code, phrase, got, &out)
		}
	}
}

func TestCheckFindsTheConfigsThatInitWrote(t *testing.T) {
	w := newWorkstation(t)
	w.run("init staging.yaml --layout --path clusters/staging", 0)
	w.run("init configs/production.yml --layout --path clusters/production", 0)
	const both = "Checked 2 clusters: clusters/production, clusters/staging."
	for _, format := range []string{"text", "json", "junit"} {
		w.run("check -o "+format, 0, both)
		w.run("check -f staging.yaml -o "+format, 0, "Checked 1 cluster: clusters/staging.")
	}

	w.write("clusters/staging/flux-system/gotk-sync.yaml", "# installed\n")
	w.write("apps/production/kustomization.yaml", "resources: [missing.yaml]\n")
	w.run("check", 3, "failed for 1 of 2 clusters", both, "missing.yaml")
	w.run("check --path clusters/staging", 0, "Checked 1 cluster: clusters/staging.")

	w.write("configs/production.yml", "repo: acme/fleet\npath: clusters/production\nallow: [build.child]\n")
	w.run("check", 0, both, "allowed")
	w.run("check --path clusters/production", 0, "allowed")

	w.write("configs/production.yml", "")
	w.write("configs/fluxstrap.yaml", "repo: acme/fleet\nallow: [build.child]\nclusters: [{name: production}, {name: dev}]\n")
	w.run("check --path clusters/production", 0, "allowed")
	w.write("configs/fluxstrap.yaml", "repo: acme/fleet\npath: clusters/production\nallow: [build.child]\n")

	w.run("init edge.yaml --path clusters/edge", 0)
	w.run("check", 0, both, "Not checked: clusters/edge.")
	w.run("init pathless.yaml", 0)
	w.run("check", 0, "pathless.yaml has no path")
	w.write("edge.yaml", "# yaml-language-server: $schema=fluxstrap.schema.json\npth: clusters/edge\n")
	w.run("check", 2, `edge.yaml:2: unknown key "pth"`)
	w.write("edge.yaml", "```yaml\nrepo: acme/fleet\npath: clusters/edge\n```\n")
	w.run("check", 2, "edge.yaml:1: this line is a Markdown code fence")
}

func TestCheckTakesNoOtherFileForAConfig(t *testing.T) {
	w := newWorkstation(t)
	w.write("fleet.yaml", "repo: acme/fleet\nclusters: [{name: a}, {name: b}]\n")
	w.write("clusters/a/kustomization.yaml", "resources: []\n")
	w.write(".github/workflows/fluxstrap.yaml", "on: push\njobs: {}\n")
	w.write("apps/values.yaml", "repo: acme/site\npath: public\n")
	w.write("other-tool.yaml", "repo: acme/site\npath: public\ndepth: 1\nperiod: 5s\n")
	w.write("broken.yaml", "{")
	w.write("notes.yaml", "text: |\n  # Apply with: fluxstrap install\n")
	w.run("check", 0, "Checked 1 cluster: a. Not checked: b.")
	w.run("check --cluster-name a", 0, "Checked 1 cluster: clusters/a.")
}

func TestBothSpellingsOfTheDefaultFile(t *testing.T) {
	w := newWorkstation(t)
	w.write("fluxstrap.yml", "profil: minimal\n")
	for _, command := range []string{"check", "install", "doctor"} {
		w.run(command, 2, "fluxstrap.yml:1: unknown key")
	}
	w.run("init", 2, "fluxstrap.yml exists")

	w.write("fluxstrap.yaml", "path: clusters/a\n")
	for _, command := range []string{"check", "install", "doctor", "init"} {
		w.run(command, 2, "both fluxstrap.yaml and fluxstrap.yml exist")
	}
	w.run("check -f fluxstrap.yaml", 0, "Not checked: clusters/a.")
}

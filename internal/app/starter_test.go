package app

import (
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"

	"filippo.io/age"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// workstation is an empty folder, with no cluster and no repository.
type workstation struct{ *testing.T }

func newWorkstation(t *testing.T) workstation {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "none")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("SOPS_AGE_KEY", "")
	return workstation{t}
}

func (w workstation) write(file, content string) {
	if err := new(App{Out: report.New(report.Streams{Err: &strings.Builder{}}, "", config.Run{})}).
		writeFiles(map[string][]byte{file: []byte(content)}); err != nil {
		w.Fatal(err)
	}
}

func (w workstation) files() map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS("."), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(file)
			files[file] = string(content)
		}
		return err
	})
	if err != nil {
		w.Fatal(err)
	}
	return files
}

// layout runs init --layout, and wants an exit code and a phrase. A run that fails must write nothing.
func (w workstation) layout(path, keyFile string, code int, phrase string) {
	w.Helper()
	var out strings.Builder
	cfg := &config.Config{Target: config.Target{Path: path}, Credential: config.Credential{AgeKeyFile: keyFile}}
	a := &App{
		Config: cfg, Access: cluster.Access{Flags: genericclioptions.NewConfigFlags(false)}, Backend: Live{},
		Out: report.New(report.Streams{Out: &out, Err: &out}, "init", cfg.Run),
	}
	before := w.files()
	if got := a.Out.Finish(w.Context(), a.Init(w.Context(), "", true)); got != code || !strings.Contains(out.String(), phrase) {
		w.Fatalf("want exit code %d and %q, got %d:\n%s", code, phrase, got, &out)
	}
	if code != 0 && !maps.Equal(before, w.files()) {
		w.Fatal("a run that failed has changed files")
	}
}

func (w workstation) ageKey(file string) (recipient string) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		w.Fatal(err)
	}
	w.write(file, key.String()+"\n")
	return key.Recipient().String()
}

func (w workstation) has(file, phrase string) {
	w.Helper()
	if content := w.files()[file]; !strings.Contains(content, phrase) {
		w.Errorf("%s lacks %q:\n%s", file, phrase, content)
	}
}

func TestTheStarterOfASecondCluster(t *testing.T) {
	w := newWorkstation(t)
	staging, production := w.ageKey("staging.key"), w.ageKey("production.key")
	w.layout("clusters/staging", "staging.key", 0, "Commit and push")
	w.write("apps/base/kustomization.yaml", "resources: [web.yaml]\n")
	w.layout("clusters/production", "production.key", 0, "install -f fluxstrap-production.yaml --sops-age-key-file")

	w.has("apps/base/kustomization.yaml", "web.yaml")
	w.has("apps/production/kustomization.yaml", "../base")
	w.has("clusters/production/apps.yaml", "name: sops-age")
	w.has("fluxstrap.yaml", "path: clusters/staging")
	w.has("fluxstrap-production.yaml", "sops: {}")
	w.has("fluxstrap-production.yaml", "authoritative: true")
	w.has(".sops.yaml", staging)
	w.has(".sops.yaml", production)
	w.layout("clusters/staging", "staging.key", 0, "Nothing was changed")
	w.layout("clusters/production", "production.key", 2, "fluxstrap-production.yaml exists")
	w.layout("other/staging", "", 2, "apps/staging/kustomization.yaml exists")
}

func TestTheStarterOfAConfigThatExists(t *testing.T) {
	w := newWorkstation(t)
	recipient := w.ageKey("key")
	w.write("fluxstrap.yaml", "clusters: [{name: a}]\n")
	w.layout("", "key", 2, "add `sops: {}`")
	w.layout("", "", 0, "wrote clusters/a/apps.yaml")

	w.write("fluxstrap.yaml", "sops: {secretName: keys}\nclusters: [{name: a}, {name: b}]\n")
	w.layout("", "", 2, "--sops-age-key-file")
	w.layout("", "key", 0, "clusters/a/apps.yaml exists and cannot decrypt")
	w.has("clusters/b/apps.yaml", "name: keys")
	w.has(".sops.yaml", recipient)
}

func TestAStarterThatCouldDoHarmIsRefused(t *testing.T) {
	w := newWorkstation(t)
	w.layout("", "", 2, "--path clusters/NAME")
	w.layout("clusters/base", "", 2, "cannot be named base")
	w.layout("apps/one", "", 2, "for its layers")
	w.write("apps/web.yaml", "kind: Deployment\n")
	w.layout("clusters/a", "", 2, "move its manifests to apps/base")
}

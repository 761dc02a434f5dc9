package scan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/utils/ptr"
)

func TestRoot(t *testing.T) {
	runScenarios(t, []scenario{{
		name: "a file that no build lists is not read",
		files: repo{
			"cluster/apps/kustomization.yaml": "resources: [a.yaml]", "cluster/apps/a.yaml": configMap("a", ""),
			"cluster/apps/retired.yaml": fluxObject("retired", "./gone"), "cluster/apps/values.yaml": "replicas: 2", "cluster/README.md": "Hello",
		},
		want: []want{{objects: "a"}},
	}, {
		name:  "YAML that is not Kubernetes",
		files: repo{"cluster/a.yaml": configMap("a", ""), "cluster/chart/values.yaml": "replicas: 2"},
		want:  []want{{err: "cluster/chart/values.yaml is not a Kubernetes manifest"}},
	}, {
		name:  "the same YAML, ignored",
		files: repo{"cluster/a.yaml": configMap("a", ""), "cluster/chart/values.yaml": "replicas: 2", "cluster/chart/.sourceignore": "/values.yaml"},
		want:  []want{{objects: "a"}},
	}, {
		name:  "a listed file that does not parse",
		files: repo{"cluster/kustomization.yaml": "resources: [../apps]", "apps/kustomization.yaml": "resources: [a.yaml]", "apps/a.yaml": "a: [b"},
		want:  []want{{err: "apps/a.yaml:1: invalid YAML"}},
	}, {
		name:  "a listed file that is missing",
		files: repo{"cluster/kustomization.yaml": "resources: [../apps]", "apps/kustomization.yaml": "resources: [a.yaml]"},
		want:  []want{{err: "apps/a.yaml does not exist"}},
	}, {
		name:  "a listed file that is ignored",
		files: repo{"cluster/kustomization.yaml": "resources: [a.yaml]", "cluster/a.yaml": configMap("a", ""), ".sourceignore": "a.yaml"},
		want:  []want{{err: "cluster/a.yaml is left out of the artifact"}},
	}, {
		name:  "a kustomization with an unknown field",
		files: repo{"cluster/apps/kustomization.yaml": "resorces: [a.yaml]"},
		want:  []want{{err: "cluster/apps"}},
	}, {
		name:  "a patch with no object",
		files: repo{"cluster/apps/kustomization.yaml": "patches: [{path: p.yaml}]", "cluster/apps/p.yaml": configMap("a", "")},
		want:  []want{{err: "'cluster/apps': no resource matches strategic merge patch"}},
	}, {
		name:  "a path that does not exist",
		files: repo{"README.md": "Hello"},
		want:  []want{{err: "path cluster does not exist"}},
	}, {
		name:  "a path above the repository",
		files: repo{"cluster/kustomization.yaml": "resources: [../../outside.yaml]"},
		want:  []want{{err: "cluster/kustomization.yaml or a kustomization above it lists a path outside"}},
	}, {
		name: "everything ignored, and a few folders let back in",
		files: repo{
			".sourceignore": "/*\n!/cluster/\n!/apps/\n", "cluster/apps.yaml": fluxObject("apps", "./apps") + fluxObject("docs", "./docs"),
			"apps/a.yaml": configMap("a", ""), "docs/b.yaml": configMap("b", ""),
		},
		want: []want{{objects: "apps docs"}, {name: "apps", objects: "a"}, {name: "docs", err: "left out of the artifact"}},
	}, {
		name:  "the default rules hide .sops.yaml",
		files: repo{"cluster/.sops.yaml": "creation_rules: []", "cluster/a.yaml": configMap("a", "")},
		want:  []want{{objects: "a"}},
	}, {
		name:  "any rule of the user's turns the default rules off",
		files: repo{"cluster/.sops.yaml": "creation_rules: []", ".sourceignore": "*.md"},
		want:  []want{{err: "cluster/.sops.yaml is not a Kubernetes manifest"}},
	}, {
		name: "a patch on the source is what makes the root build",
		files: repo{
			"cluster/values.yaml":                "replicas: 2",
			"cluster/flux-system/gotk-sync.yaml": source("GitRepository", "flux-system", "url: "+fleetURL),
			"cluster/flux-system/kustomization.yaml": `resources: [gotk-sync.yaml]
patches: [{target: {kind: GitRepository}, patch: '- {op: add, path: /spec/ignore, value: values.yaml}'}]`,
		},
		want: []want{{objects: "flux-system"}},
	}, {
		name: "the root's own spec counts",
		files: repo{
			"cluster/sync.yaml": rootWith("components: [../extra]"),
			"extra/a.yaml":      configMap("a", ""), "extra/kustomization.yaml": "kind: Component\nresources: [a.yaml]",
		},
		want: []want{{objects: "a flux-system"}},
	}, {
		name: "empty placeholders beside patches and a SOPS file",
		files: repo{
			"cluster/flux-system/gotk-components.yaml": "", "cluster/flux-system/gotk-sync.yaml": "# Filled in by the install.\n",
			"cluster/flux-system/token.yaml": sopsSecret("token", "password", ageKey),
			"cluster/flux-system/kustomization.yaml": `resources: [gotk-components.yaml, gotk-sync.yaml, token.yaml]
patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/replicas, value: 2}'}]`,
		},
		want: []want{{objects: "token*"}},
	}, {
		name:  "RootOnly",
		files: repo{"cluster/apps.yaml": fluxObject("apps", "./gone")},
		tune:  func(o *Options) { o.RootOnly = true },
		want:  []want{{objects: "apps"}},
	}})
}

func TestObjectsNameTheirFile(t *testing.T) {
	objects, err := Folder(repo{
		".sourceignore":              "*",
		"cluster/kustomization.yaml": "resources: [../apps]",
		"apps/kustomization.yaml":    "resources: [sub/a.yaml]\nconfigMapGenerator: [{name: b, literals: ['k=${v}']}]",
		"apps/sub/a.yaml":            configMap("a", ""),
	}, "./cluster/")
	if err != nil || len(objects) != 2 {
		t.Fatalf("got %v, %v", objects, err)
	}
	for i, file := range []string{"apps/sub/a.yaml", "apps/kustomization.yaml"} {
		if objects[i].File != file || objects[i].GetAnnotations() != nil {
			t.Errorf("got file %s and annotations %v, want %s and none", objects[i].File, objects[i].GetAnnotations(), file)
		}
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	const password = "hunter2"
	secret := document("v1", "Secret", "s", "stringData: {password: "+password+"}")
	from := rootWith("postBuild: {substituteFrom: [{kind: Secret, name: s}]}")
	for name, files := range map[string]repo{
		"no kind":            {"cluster/s.yaml": strings.Replace(secret, "kind: Secret\n", "", 1)},
		"no name":            {"cluster/s.yaml": strings.Replace(secret, "  name: s\n", "", 1)},
		"a list":             {"cluster/s.yaml": "- " + password},
		"an alias":           {"cluster/s.yaml": strings.Replace(secret, password, "*"+password, 1)},
		"a template":         {"cluster/s.yaml": strings.Replace(secret, password, "{{ "+password+" }}", 1)},
		"a repeated key":     {"cluster/s.yaml": secret + "stringData: {password: " + password + "}"},
		"twice":              {"cluster/s.yaml": secret, "cluster/t.yaml": secret},
		"a literal":          {"cluster/kustomization.yaml": "secretGenerator: [{name: s, literals: [" + password + "]}]"},
		"a repeated env":     {"cluster/kustomization.yaml": "secretGenerator: [{name: s, literals: [a=" + password + ", a=b]}]"},
		"an env file":        {"cluster/kustomization.yaml": "secretGenerator: [{name: s, envs: [e]}]", "cluster/e": "a=" + password + "\xff"},
		"a patch":            {"cluster/kustomization.yaml": "patches: [{patch: 'password: " + password + "'}]"},
		"an old-style patch": {"cluster/kustomization.yaml": "patchesStrategicMerge: ['password: " + password + "']"},
		"a variable":         {"cluster/s.yaml": strings.Replace(secret, password, "'*"+password+"'", 1) + from + configMap("a", "k: '${password}'")},
	} {
		if err := mustRun(t, files, options(nil)).Root.Err; err == nil || strings.Contains(err.Error(), password) || strings.Contains(err.Error(), "104 117 110") {
			t.Errorf("%s: got %v", name, err)
		} else {
			t.Logf("%s: %v", name, err)
		}
	}
}

func TestDeprecatedFieldsBuildInSilence(t *testing.T) {
	capture, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer func(original *os.File) { os.Stderr = original }(os.Stderr)
	os.Stderr = capture
	objects, err := Folder(repo{
		"top/kustomization.yaml": "bases: [../base]\ncommonLabels: {team: a}", "base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a", ""),
	}, "top")
	if err != nil || len(objects) != 1 || objects[0].GetLabels()["team"] != "a" {
		t.Errorf("got %v, %v", objects, err)
	}
	if os.Stderr != capture {
		t.Error("os.Stderr was not restored")
	}
	if err := capture.Close(); err != nil {
		t.Fatal(err)
	}
	if printed, err := os.ReadFile(capture.Name()); err != nil || len(printed) > 0 {
		t.Errorf("printed %q, %v", printed, err)
	}
}

func TestIgnored(t *testing.T) {
	const file = "cluster/flux-system/gotk-sync.yaml"
	for name, tc := range map[string]struct {
		files repo
		spec  sourcev1.GitRepositorySpec
		want  bool
	}{
		"no rules":              {},
		"its folder":            {files: repo{".sourceignore": "flux-system/"}, want: true},
		"let back in":           {files: repo{".sourceignore": "/*\n!/cluster"}},
		"a deeper file wins":    {files: repo{"cluster/.sourceignore": "!gotk-*", ".sourceignore": "gotk-*"}},
		"another folder's":      {files: repo{"apps/.sourceignore": "*"}},
		"the spec wins":         {files: repo{".sourceignore": "!gotk-*"}, spec: sourcev1.GitRepositorySpec{Ignore: ptr.To("gotk-*")}, want: true},
		"not checked out":       {spec: sourcev1.GitRepositorySpec{SparseCheckout: []string{"apps"}}, want: true},
		"rules not checked out": {files: repo{".sourceignore": "*"}, spec: sourcev1.GitRepositorySpec{SparseCheckout: []string{"./cluster"}}},
	} {
		if got, err := Ignored(tc.files, &sourcev1.GitRepository{Spec: tc.spec}, file); err != nil || got != tc.want {
			t.Errorf("%s: got %t, %v", name, got, err)
		}
	}
}

// watched counts reads, and fails on one file.
type watched struct {
	repo
	reads  map[string]int
	broken string
}

func (w watched) Read(name string) ([]byte, error) {
	if w.reads[name]++; name == w.broken {
		return nil, fs.ErrClosed
	}
	return w.repo.Read(name)
}

func TestReadsOnlyWhatItReaches(t *testing.T) {
	files := watched{repo: largeRepo(), reads: map[string]int{}}
	if result := mustRun(t, files, options(nil)); len(result.Children) != 20 {
		t.Fatalf("got %d children", len(result.Children))
	}
	if n := files.reads["cluster/flux-system/gotk-components.yaml"]; n != 1 || len(files.reads) > 250 {
		t.Errorf("read the components %d times, and %d files", n, len(files.reads))
	}
}

func TestOwnFailuresAreErrors(t *testing.T) {
	files := repo{"cluster/kustomization.yaml": "resources: [a.yaml]", "cluster/a.yaml": configMap("a", "")}
	if _, err := Run(t.Context(), watched{files, map[string]int{}, "cluster/a.yaml"}, options(nil)); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("a failed read: got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, files, options(nil)); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
}

// largeRepo has 400 KB of components, and 20,000 files of which 20 children read 200.
func largeRepo() repo {
	var components, children strings.Builder
	for i := range 40 {
		components.WriteString(document("example.test/v1", "Schema", fmt.Sprint("s", i), "spec:"))
		for j := range 100 {
			fmt.Fprintf(&components, "  field%d:\n    type: string\n    description: %s\n", j, strings.Repeat("word ", 11))
		}
	}
	files := repo{
		"cluster/flux-system/kustomization.yaml":   "resources: [gotk-components.yaml, gotk-sync.yaml]",
		"cluster/flux-system/gotk-components.yaml": components.String(),
		"cluster/flux-system/gotk-sync.yaml":       rootWith("prune: true"),
	}
	for i := range 20_000 {
		files[fmt.Sprintf("apps/%d/%d.yaml", i/10, i)] = configMap(fmt.Sprint("c", i), "k: '${v}'")
	}
	for i := range 20 {
		children.WriteString(fluxObject(fmt.Sprint("app", i), fmt.Sprint("./apps/", i), "postBuild: {substitute: {v: x}}"))
	}
	files["cluster/apps.yaml"] = children.String()
	return files
}

func BenchmarkRun(b *testing.B) {
	files := largeRepo()
	for _, rootOnly := range []bool{true, false} {
		b.Run(fmt.Sprint("RootOnly=", rootOnly), func(b *testing.B) {
			opts := options(nil)
			opts.RootOnly = rootOnly
			for b.Loop() {
				if result, err := Run(b.Context(), files, opts); err != nil || result.Root.Err != nil {
					b.Fatal(result, err)
				}
			}
		})
	}
}

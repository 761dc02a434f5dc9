package scan

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const fleetURL = "ssh://git@git.test/acme/fleet"

// repo is a commit's files. One whose content is gitlink is a submodule.
type repo map[string]string

const gitlink = "\x00submodule"

func (r repo) Paths() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(r)), func(name string) bool { return r[name] == gitlink })
}

func (r repo) Submodules() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(r)), func(name string) bool { return r[name] != gitlink })
}

func (r repo) Open(name string) (io.ReadCloser, error) {
	content, err := r.Read(name)
	return io.NopCloser(bytes.NewReader(content)), err
}

func (r repo) Read(name string) ([]byte, error) {
	content, ok := r[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(content), nil
}

// document writes a document in flux-system; body holds its other top-level fields.
func document(apiVersion, kind, name, body string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n  namespace: flux-system\n%s\n", apiVersion, kind, name, body)
}

func configMap(name, data string) string {
	return document("v1", "ConfigMap", name, "data: {"+data+"}")
}

func sopsSecret(name, key, keys string) string {
	return document("v1", "Secret", name, fmt.Sprintf("stringData: {%s: %q}\nsops: {mac: %[2]q, %s}", key, sealed, keys))
}

const (
	sealed = "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"
	ageKey = "age: [{recipient: age1test}]"
)

// fluxObject writes a Kustomization that reads the root's source, unless fields names another.
func fluxObject(name, path string, fields ...string) string {
	if !strings.Contains(strings.Join(fields, ""), "sourceRef") {
		fields = append(fields, "sourceRef: {kind: GitRepository, name: flux-system}")
	}
	return document("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "spec:\n  path: "+path+"\n  "+strings.Join(fields, "\n  "))
}

func source(kind, name, spec string) string {
	return document("source.toolkit.fluxcd.io/v1", kind, name, "spec: {"+spec+"}")
}

// rootWith writes the root Kustomization, as its own build yields it.
func rootWith(fields ...string) string { return fluxObject("flux-system", "./cluster", fields...) }

func options(cluster map[string]map[string]string) Options {
	name := metav1.ObjectMeta{Namespace: "flux-system", Name: "flux-system"}
	return Options{
		Root: &kustomizev1.Kustomization{ObjectMeta: name, Spec: kustomizev1.KustomizationSpec{Path: "./cluster"}},
		Source: &sourcev1.GitRepository{ObjectMeta: name, Spec: sourcev1.GitRepositorySpec{
			URL: fleetURL, Reference: &sourcev1.GitRepositoryRef{Branch: "main"}, SecretRef: &meta.LocalObjectReference{Name: "flux-system"},
		}},
		Strict:   true,
		SameRepo: func(url string) bool { return strings.HasSuffix(url, "git.test/acme/fleet") },
		Lookup: func(_ context.Context, ref Ref) (map[string]string, bool, error) {
			if ref.Name == "forbidden" {
				return nil, false, fs.ErrPermission
			}
			data, found := cluster[ref.String()]
			return data, found, nil
		},
	}
}

// want describes a Build. Objects are names, with a star if Encrypted; err and
// unknown are parts of the text, and "" means that there is none.
type want struct{ name, objects, err, unknown, missing, unset string }

type scenario struct {
	name    string
	files   repo
	cluster map[string]map[string]string
	tune    func(*Options)
	want    []want
}

func runScenarios(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			opts := options(sc.cluster)
			if sc.tune != nil {
				sc.tune(&opts)
			}
			builds := mustRun(t, sc.files, opts).Builds()
			if len(builds) != len(sc.want) {
				t.Fatalf("got %d builds, want %d: %+v", len(builds), len(sc.want), builds)
			}
			for i, b := range builds {
				if got := describe(b, sc.want[i]); got != sc.want[i] {
					t.Errorf("build %d\n got %+v\nwant %+v", i, got, sc.want[i])
				}
			}
		})
	}
}

// mustRun also checks that the scratch folder is gone, and is never mentioned.
func mustRun(t *testing.T, files Files, opts Options) *Result {
	t.Helper()
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	result, err := Run(t.Context(), files, opts)
	if err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	for _, b := range result.Builds() {
		if text := fmt.Sprint(b.Err, b.Unknown); strings.Contains(text, scratch) || strings.Contains(text, "fluxstrap-scan") {
			t.Errorf("names the scratch folder: %s", text)
		}
	}
	return result
}

func describe(b Build, w want) want {
	got := want{objects: names(b.Objects), unknown: b.Unknown, unset: strings.Join(b.UnsetNames(), " ")}
	if b.Kustomization.Name != "flux-system" {
		got.name = b.Kustomization.Name
	}
	if b.Err != nil {
		got.err = b.Err.Error()
	}
	if w.err != "" && strings.Contains(got.err, w.err) {
		got.err = w.err
	}
	if w.unknown != "" && strings.Contains(got.unknown, w.unknown) {
		got.unknown = w.unknown
	}
	for _, ref := range b.Missing {
		got.missing = strings.TrimSpace(got.missing + " " + ref.String())
	}
	return got
}

func names(objects []Object) string {
	var all []string
	for _, obj := range objects {
		name := obj.GetName()
		if obj.Encrypted {
			name += "*"
		}
		all = append(all, name)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

package render

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

const components = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example}
spec: {versions: [{description: one two}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: source-controller, labels: {app.kubernetes.io/version: v2.8.3}}
spec:
  template:
    spec:
      imagePullSecrets: [{name: pull}]
      tolerations: [{key: example.com/edge, operator: Exists}]
      containers:
      - args: [--log-level=debug, --watch-all-namespaces=false, --storage-adv-addr=s.ns.svc.edge.local.]
        image: registry.example:5000/flux/source-controller:v1.8.0
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, text string) []*unstructured.Unstructured {
	t.Helper()
	objects, err := ssautils.ReadObjects(strings.NewReader(text))
	check(t, err)
	return objects
}

func TestReadComponents(t *testing.T) {
	want := DefaultComponents("ns")
	want.Version, want.Components, want.Registry = "v2.8.3", []string{flux.Source}, "registry.example:5000/flux"
	want.ImagePullSecret, want.TolerationKeys, want.LogLevel = "pull", []string{"example.com/edge"}, "debug"
	want.ClusterDomain, want.WatchAllNamespaces, want.NetworkPolicy = "edge.local", false, false
	if got := ReadComponents(parse(t, components), "ns"); !reflect.DeepEqual(got, &want) {
		t.Errorf("got %+v", got)
	}
	if got := ReadComponents(parse(t, components)[:1], "ns"); got != nil {
		t.Errorf("with no controller: got %+v", got)
	}
}

func TestComponentEdits(t *testing.T) {
	for _, tt := range []struct{ from, to, want string }{
		{"{name: pull}", `{ "name": 'pull' }`, ""},
		{"one two", `"one\ntwo"`, ""},
		{":v1.8.0", ":v1.8.1@sha256:abc", ""},
		{"debug", "error", "--log-level=error"},
		{"registry.example:5000", "other.example", "other.example"},
		{"things.example", "others.example", "others.example"},
	} {
		diff, err := HandEdits(components, parse(t, strings.Replace(components, tt.from, tt.to, 1)))
		if err != nil || !strings.Contains(diff, tt.want) || (diff == "") != (tt.want == "") {
			t.Errorf("%s: got %s, %v", tt.to, diff, err)
		}
	}
	raised := strings.Replace(components, ":v1.8.0", ":v1.8.1@sha256:abc", 1)
	if got := KeepTags(components, parse(t, raised)); got != raised {
		t.Errorf("the tag was not kept: %s", got)
	}
}

func TestSyncOptionsReadBack(t *testing.T) {
	want := Sync{}.Options("ns")
	want.URL, want.Branch, want.TargetPath, want.Interval = "https://git.example/a/b.git", "1.10", "./a/b", 90*time.Second
	want.RecurseSubmodules, want.SparseCheckout = true, []string{"a"}
	for _, want.Secret = range []string{"git", ""} {
		_, s, err := GenerateSync(want)
		check(t, err)
		if got := s.Options("ns"); !reflect.DeepEqual(got, want) || (s.Source.Spec.SecretRef == nil) != (want.Secret == "") {
			t.Errorf("got %+v from %+v", got, s.Source.Spec)
		}
	}
}

func TestSyncEdits(t *testing.T) {
	options := Sync{}.Options("ns")
	options.URL, options.Branch, options.TargetPath = "ssh://git@git.example/a/b", "main", "./a"
	generated, _, err := GenerateSync(options)
	check(t, err)
	for _, tt := range []struct{ from, to, want string }{
		{"interval: 1m0s", "interval: 60s", ""},
		{"path: ./a", "path: a/", ""},
		{"branch: main", "name: refs/heads/main", ""},
		{"  ref:\n    branch: main\n", "", ""},
		{"fluxcd.io/v1\n", "fluxcd.io/v1beta2\n", ""},
		{"branch: main", "tag: v1", `{"ref":{"tag":"v1"}}`},
		{"prune: true", "prune: false", `{"prune":false}`},
		{"prune: true", "prune: true\n  decryption: {provider: sops}", `{"decryption":{"provider":"sops"}}`},
	} {
		if !strings.Contains(string(generated), tt.from) {
			t.Fatalf("no %q in %s", tt.from, generated)
		}
		s, err := ReadSync(parse(t, strings.ReplaceAll(string(generated), tt.from, tt.to)), "ns")
		check(t, err)
		patches, err := s.HandEdits("ns")
		check(t, err)
		var got []byte
		for _, patch := range patches {
			spec, err := json.Marshal(patch.Object["spec"])
			check(t, err)
			got = append(got, spec...)
		}
		if string(got) != tt.want {
			t.Errorf("%q: got %s", tt.to, got)
		}
	}
}

func TestBranchAndPin(t *testing.T) {
	for ref, want := range map[sourcev1.GitRepositoryRef][2]string{
		{}:                                  {"master", ""},
		{Branch: "a", Tag: "v1"}:            {"a", "tag v1"},
		{Branch: "a", Name: "refs/heads/b"}: {"b", ""},
		{Name: "refs/pull/1/head"}:          {"", "ref refs/pull/1/head"},
		{SemVer: "1.x", Commit: "abc"}:      {"", "commit abc"},
	} {
		source := &sourcev1.GitRepository{Spec: sourcev1.GitRepositorySpec{Reference: &ref}}
		if got := [2]string{Branch(source), Pin(source)}; got != want {
			t.Errorf("%+v: got %q", ref, got)
		}
	}
}

func TestSizeComesAndGoes(t *testing.T) {
	layout := Layout{".", "ns"}
	start := new(gitrepo.Snapshot).With(gitrepo.Edits{"ns/kustomization.yml": []byte("resources: [a]  # theirs\n")})
	files := start
	for _, size := range []config.Size{config.Small, config.Small, config.Large, config.Small, config.DefaultSize} {
		folder := layout.Edit(files)
		folder.Complete()
		folder.Configure(Setup{Size: size}, false)
		edits, err := folder.Edits()
		check(t, err)
		files = files.With(edits)
		if recorded, err := layout.Recorded(files); err != nil || recorded.Size != size {
			t.Errorf("not %s after %q", size, edits)
		}
	}
	if !slices.Equal(files.Paths(), start.Paths()) || string(files.Content("ns/kustomization.yml")) != "resources: [a]  # theirs\n" {
		t.Errorf("left behind: %v", files.Paths())
	}
}

func TestStrays(t *testing.T) {
	const prefix = "fluxstrap-probe-0000000"
	now := time.Unix(1e9, 0)
	fresh, old := Probe("p", "ns", "n", now), Probe("p", "ns", "n", now.Add(-2*abandonedAfter))
	files := new(gitrepo.Snapshot).With(gitrepo.Edits{
		"ns/" + prefix + "1.yaml":      fresh,
		"ns/" + prefix + "2.yaml":      fresh,
		"ns/" + prefix + "3.yaml":      []byte(strings.ReplaceAll(string(old), `"`, "'")),
		"ns/deep/" + prefix + "2.yaml": old,
		"ns/theirs.yaml":               old,
	})
	if got := (Layout{".", "ns"}).Strays(files, prefix+"1", now); !slices.Equal(got, []Entry{ProbeEntry(prefix + "1"), ProbeEntry(prefix + "3")}) {
		t.Errorf("got %v", got)
	}
}

package rules_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/preflight/rules"
)

// files is a repository. In a change, an empty file is a deleted one.
type files map[string]string

func (f files) Paths() []string      { return slices.Sorted(maps.Keys(f)) }
func (f files) Submodules() []string { return nil }

func (f files) Open(name string) (io.ReadCloser, error) {
	content, err := f.Read(name)
	return io.NopCloser(bytes.NewReader(content)), err
}

func (f files) Read(name string) ([]byte, error) {
	if content, found := f[name]; found {
		return []byte(content), nil
	}
	return nil, fs.ErrNotExist
}

func (f files) with(changes ...files) files {
	changed := maps.Clone(f)
	for _, change := range changes {
		maps.Copy(changed, change)
	}
	maps.DeleteFunc(changed, func(_, content string) bool { return content == "" })
	return changed
}

// manifest writes a document whose body starts at its line 5. The name may start with a namespace.
func manifest(apiVersion, kind, name, body string) string {
	metadata := "name: " + name
	if namespace, name, namespaced := strings.Cut(name, "/"); namespaced {
		metadata = fmt.Sprintf("name: %q, namespace: %q", name, namespace)
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n", apiVersion, kind, metadata, body)
}

func configMap(name, data string) string {
	return manifest("v1", "ConfigMap", name, "data: {"+data+"}")
}
func namespace(name string) string { return manifest("v1", "Namespace", name, "") }

// kustomization applies the folder with its own name. Its fields start at line 9.
func kustomization(name string, fields ...string) string {
	if !strings.Contains(strings.Join(fields, ""), "sourceRef") {
		fields = append(fields, "sourceRef: {kind: GitRepository, name: flux-system}")
	}
	return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/"+name,
		"spec:\n  interval: 1h\n  prune: true\n  path: ./"+name+"\n  "+strings.Join(fields, "\n  "))
}

func gitRepository(name, url string) string {
	return manifest("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/"+name,
		"spec: {interval: 1m, url: "+url+", ref: {branch: main}}")
}

// release installs a chart from a HelmRepository, or from this repository if its name is a path.
func release(name, chart string, fields ...string) string {
	source, text := "{kind: GitRepository, name: flux-system, namespace: flux-system}", ""
	if !strings.HasPrefix(chart, "./") {
		source = "{kind: HelmRepository, name: " + name + "}"
		text = manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", "default/"+name, "spec: {url: https://charts.test}")
	}
	return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "default/"+name,
		"spec:\n  interval: 1h\n  chart: {spec: {chart: "+chart+", sourceRef: "+source+"}}\n  "+strings.Join(fields, "\n  ")) + text
}

func deployment(name, spec string) string {
	return manifest("apps/v1", "Deployment", name, "spec:\n  "+spec)
}

func widget(spec string) string {
	return manifest("acme.test/v1", "Widget", "default/w", "spec: {"+spec+"}")
}

var widgetCRD = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.acme.test", `spec:
  group: acme.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {
      spec: {type: object, properties: {size: {type: integer}}}}}}}`)

const (
	ciphertext = `"ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"`
	sopsFields = "\nsops: {mac: " + ciphertext + ", age: [{recipient: age1test}]}"
	decrypts   = "decryption: {provider: sops, secretRef: {name: sops-age}}"
	components = "cluster/flux-system/gotk-components.yaml"
	syncFile   = "cluster/flux-system/gotk-sync.yaml"
)

func controller(version, args string) string {
	return namespace("flux-system") + `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kustomize-controller
  namespace: flux-system
  labels:
    app.kubernetes.io/version: ` + version + `
spec: {template: {spec: {containers: [{name: manager, args: [` + args + `]}]}}}
`
}

func rootKustomization(fields ...string) string {
	return gitRepository("flux-system", "ssh://git@git.test/acme/fleet") +
		strings.Replace(kustomization("flux-system", fields...), "./flux-system", "./cluster", 1)
}

// fleet passes every check.
func fleet() files {
	return files{
		components: controller("v2.9.5", ""), syncFile: rootKustomization(),
		"cluster/apps.yaml": kustomization("apps"), "apps/a.yaml": configMap("default/a", "a: b"),
	}
}

// A row changes a fleet that passes, and says which findings that must cause.
type row struct {
	// base is a change that both commits have. If it is set, the commits are compared.
	base, change files
	// earlier is the commit before the base, as a change of the fleet. If it is nil, the clone has none.
	earlier files
	config  config.Config
	strict  bool
	// message is that of a commit since the base.
	message string
	// want has each warning and failure, and any other findings that the row is about. An entry is a status,
	// a check's ID, and parts of the finding's text, separated by "|".
	want []string
}

func textOf(f finding.Finding) string {
	return fmt.Sprintf("%s %s %s\n%s\nFix: %s\n@%s", f.Status, f.ID, f.Summary, strings.Join(f.Details, "\n"), f.Fix,
		rules.Place{File: f.File, Line: f.Line})
}

func (r row) clone(t *testing.T) (preflight.Clone, []preflight.Target) {
	t.Helper()
	clone := preflight.Clone{Files: fleet().with(r.base, r.change), Charts: chart.NewPreviewer(&chart.Cache{}), Strict: r.strict}
	roots, err := model.Roots(clone)
	var before []model.Root
	if err == nil && r.base != nil {
		history := func() (model.History, error) { return model.History{Messages: []string{r.message}}, nil }
		clone.Base = &model.Base{Files: fleet().with(r.base), Commit: "0123456789", History: history}
		if r.earlier != nil {
			clone.Base.Parent = func() *model.Base { return &model.Base{Files: fleet().with(r.earlier), Commit: "abcdef0123"} }
		}
		before, err = model.Roots(clone.Base)
	}
	if err != nil {
		t.Fatal(err)
	}
	return clone, preflight.Targets(&r.config, roots, before, "main")
}

func (r row) run(t *testing.T) (findings finding.List) {
	t.Helper()
	clone, targets := r.clone(t)
	for _, target := range targets {
		report, err := preflight.Check(t.Context(), target, clone)
		if err != nil {
			t.Fatal(err)
		}
		findings = append(findings, report.Findings...)
	}
	return findings
}

func table(t *testing.T, rows map[string]row) {
	t.Parallel()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			findings := r.run(t)
			var all []string
			for _, f := range findings {
				all = append(all, textOf(f))
			}
			if len(findings) == 0 {
				t.Error("nothing was checked")
			}
			for _, want := range r.want {
				parts := strings.Split(want, "|")
				i := slices.IndexFunc(findings, func(f finding.Finding) bool {
					lacks := func(part string) bool { return !strings.Contains(textOf(f), part) }
					return strings.HasPrefix(textOf(f), parts[0]+" ") && !slices.ContainsFunc(parts, lacks)
				})
				if i < 0 {
					t.Fatalf("want %q, got:\n%s", want, strings.Join(all, "\n\n"))
				}
				findings = slices.Delete(findings, i, i+1)
			}
			for _, f := range findings {
				if f.Status == finding.Warn || f.Status == finding.Fail {
					t.Errorf("unexpected: %s", textOf(f))
				}
			}
		})
	}
}

func want(findings ...string) []string { return findings }

package preflight

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

var update = flag.Bool("update", false, "write the golden files again")

// A story is one kind of run. Its golden file has the steps and the findings.
type story struct {
	command, installed, config string
	change                     func(*world)
}

func describingInstance(spec string) string {
	return fixture.Manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux-system/flux",
		"spec: {components: [source-controller, kustomize-controller], sync: {kind: GitRepository, url: '"+fixture.SSHURL+
			"', ref: refs/heads/main, path: "+path+", pullSecret: flux-system}"+spec+"}")
}

// chartInGit is a HelmRelease with its chart, which has one template.
func chartInGit(name, template string) files {
	return files{
		"charts/" + name + "/Chart.yaml":       "{apiVersion: v2, name: " + name + ", version: 1.0.0}",
		"charts/" + name + "/templates/a.yaml": template,
		"infra/" + name + ".yaml": fixture.Manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux-system/"+name,
			"spec: {interval: 1h, chart: {spec: {chart: ./charts/"+name+", sourceRef: {kind: GitRepository, name: flux-system}}}}"),
		path + "/infra.yaml": fixture.Child("infra", "infra"),
	}
}

const instanceCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: fluxinstances.fluxcd.controlplane.io},
  spec: {group: fluxcd.controlplane.io, scope: Namespaced, names: {kind: FluxInstance}, versions: [{name: v1, served: true}]}}`

// hasOperator gives the cluster the Flux Operator, and no Flux.
var hasOperator = apply("---\n" + instanceCRD + "\n" + fixture.Manifest("apps/v1", "Deployment", "operators/flux-operator", ""))

// runByOperator turns an install into one that a FluxInstance describes.
func runByOperator(w *world) {
	for _, file := range w.State.Repo.Head.Value.Under(strings.TrimSuffix(fixture.Folder, "/")) {
		w.Commit(files{file: ""})
	}
	for _, d := range w.State.Install.Deployments {
		w.Patch("Deployment/flux-system/"+d.Name, "", "metadata: {labels: {app.kubernetes.io/managed-by: flux-operator}}")
	}
	w.Patch(root, "", "status: {inventory: {entries: []}}")
	w.Commit(files{path + "/flux.yaml": describingInstance("")})
	both(hasOperator, apply(describingInstance("")+"status: {conditions: [{type: Ready, status: 'True'}]}"))(w)
}

func stories() map[string]story {
	described := commit(files{path + "/flux.yaml": describingInstance("")})
	managedByHelm := patch("Deployment/flux-system/source-controller", "",
		"metadata: {annotations: {meta.helm.sh/release-name: flux2}, labels: {app.kubernetes.io/managed-by: Helm}}")
	const features = "lockdown: true\nwebhook: {url: 'https://hooks.test'}\nconfigMaps: [{name: settings, fromVariables: {A: A}}]\n"
	return map[string]story{
		"install":               {config: minimal},
		"install-auto":          {change: func(w *world) { w.Node("250m", "8Gi") }},
		"install-features":      {config: features, change: func(w *world) { w.Env["A"] = "a value" }},
		"install-broken-path":   {config: minimal, change: commit(files{path + "/bad.yaml": "a: ["})},
		"install-no-release":    {config: minimal, change: func(w *world) { w.ReadErrors["release"] = errOffline }},
		"install-no-repository": {config: minimal, change: unreadable(errOffline)},
		"install-prerequisites": {
			config: "prerequisites: [{path: first}, {helmRelease: flux-system/network}]",
			change: both(commit(chartInGit("network", fixture.ConfigMap("network"))),
				commit(files{"first/a.yaml": fixture.Manifest("v1", "ConfigMap", "early/first", "")})),
		},
		"restore":    {installed: minimal, change: both(remove(root), remove(source))},
		"unchanged":  {installed: minimal},
		"update":     {installed: minimal, config: "logLevel: debug\ninterval: 5m"},
		"shrink":     {installed: "profile: standard", config: minimal},
		"repair":     {installed: minimal, change: remove("Deployment/flux-system/source-controller")},
		"repair-key": {installed: minimal, change: revokedKey},
		"move": {
			installed: minimal, config: "allow: [sync.target]",
			change: func(w *world) { w.State.Target.Path = "clusters/next" },
		},
		"upgrade":            {installed: oldFlux, config: toNewest, change: synced(overlay("lab", byVersion))},
		"takeover":           {installed: minimal, change: both(managedByHelm, func(w *world) { w.Config.Force = true })},
		"rotate":             {command: "rotate", installed: minimal},
		"doctor":             {command: "doctor", installed: minimal, change: remove("Deployment/flux-system/source-controller")},
		"uninstall":          {command: "uninstall", installed: minimal},
		"operator-install":   {change: both(described, commit(chartInGit("flux-operator", instanceCRD)))},
		"operator-present":   {change: both(described, hasOperator)},
		"operator-option":    {config: "lockdown: true", change: both(described, hasOperator)},
		"operator-unchanged": {installed: minimal, change: runByOperator},
		"operator-repair":    {installed: minimal, change: both(runByOperator, remove("Deployment/flux-system/source-controller"))},
		"operator-rotate":    {command: "rotate", installed: minimal, change: runByOperator},
		"operator-doctor":    {command: "doctor", installed: minimal, change: runByOperator},
		"operator-uninstall": {command: "uninstall", installed: minimal, change: runByOperator},
	}
}

func (s story) run(t *testing.T, w *world) (*plan.Plan, finding.List) {
	var p *plan.Plan
	var err error
	var judge func() finding.List
	switch ctx, also := t.Context(), (plan.Removal{Files: true}); s.command {
	case "rotate":
		p, err = plan.ForRotate(ctx, w.Config, w.State, w.Server())
		judge = func() finding.List { return Rotate(w.Config, w.State, p) }
	case "doctor":
		p, err = plan.ForDoctor(ctx, w.Config, w.State, w.Server())
		judge = func() finding.List { return Doctor(w.Config, w.State, p) }
	case "uninstall":
		p, err = plan.ForUninstall(ctx, w.Config, w.State, w.Server(), also)
		judge = func() finding.List { return Uninstall(w.Config, w.State, p) }
	default:
		p = w.Plan()
		judge = func() finding.List { return Install(w.Config, w.State, p, false) }
	}
	if err != nil {
		t.Fatal(err)
	}
	return p, judge()
}

// random matches a key's fingerprint, a webhook's path and the folder of the config.
var random = regexp.MustCompile(`SHA256:[\w+/]+|/hook/\w+|\S+/config.yaml`)

func transcript(p *plan.Plan, findings finding.List) string {
	lines := []string{"kind: " + string(p.Kind)}
	if findings.Err() == nil {
		for _, s := range p.Steps {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("phase %d: %s", s.Phase, s.Starting)))
			for _, c := range s.Changes {
				lines = append(lines, strings.TrimRight("  "+c.Action+" "+c.Subject+" "+strings.Join(c.Details, "; "), " "))
			}
		}
		lines = append(append(lines, ""), kube.DescribePermissions(p.Steps.Permissions())...)
	}
	lines = append(lines, "")
	slices.SortStableFunc(findings, func(a, b finding.Finding) int { return strings.Compare(string(a.ID), string(b.ID)) })
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s: %s", f.Status, f.ID, f.Summary))
		for _, line := range append(slices.Clone(f.Details), f.Fix) {
			if line != "" {
				lines = append(lines, "  "+line)
			}
		}
	}
	return random.ReplaceAllString(strings.Join(lines, "\n"), "…") + "\n"
}

func TestEveryKindOfRun(t *testing.T) {
	t.Parallel()
	for name, s := range stories() {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			if s.installed != "" {
				w.Install(s.installed)
			}
			w.Configure(s.config)
			if s.change != nil {
				s.change(w)
			}
			got, file := transcript(s.run(t, w)), "testdata/"+name+".txt"
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(file)
			if err != nil || string(want) != got {
				t.Errorf("%v\n%s", err, udiff.Unified(file, "now", string(want), got))
			}
		})
	}
}

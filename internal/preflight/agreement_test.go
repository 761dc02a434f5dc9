package preflight

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/model"
)

// mistakes are files for one folder. Whether one is a fault may depend on the config.
func mistakes() map[string]files {
	object := func(apiVersion, kind, name, body string) files {
		return files{"a.yaml": fixture.Manifest(apiVersion, kind, name, body)}
	}
	lists := func(entries string) files { return files{"kustomization.yaml": "resources: [" + entries + "]"} }
	const sealed = "stringData: {a: 'ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]'}\n" +
		"sops: {mac: 'ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]', kms: [{arn: key}]}"
	return map[string]files{
		"invalid YAML":              {"a.yaml": "a: ["},
		"another tool's file":       {"values.yaml": "replicas: 2"},
		"a missing file":            lists("gone.yaml"),
		"a remote base":             lists("'https://git.test/acme/base//deploy?ref=v1'"),
		"a missing file beside one": lists("'https://git.test/crds.yaml', gone.yaml"),
		"a uid":                     object("v1", "ConfigMap", "default/exported, uid: 0a1b", ""),
		"a number for a string":     object("v1", "ConfigMap", "default/typed", "data: {a: 1}"),
		"a removed API version":     object("batch/v1beta1", "CronJob", "default/old", ""),
		"an encrypted Secret":       object("v1", "Secret", "default/sealed", sealed),
		"a wrong path":              {"a.yaml": fixture.Child("lost", "nowhere")},
		"a wrong dependency":        {"a.yaml": fixture.Child("late", "empty", "dependsOn: [{name: nothing}]")},
		"a cycle":                   {"a.yaml": fixture.Child("self", "empty", "dependsOn: [{name: self}]")},
		"a tenant":                  {"a.yaml": fixture.Child("default/tenant", "empty")},
		"an unset variable":         {"a.yaml": fixture.Child("vars", "vars", "postBuild: {substitute: {A: a}}")},
		"a duplicate":               {"a.yaml": fixture.Child("twin", "twin") + fixture.ConfigMap("twin")},
	}
}

// rejections are the API server's answers to a dry run of those mistakes.
func rejections() map[string]error {
	return map[string]error{
		"ConfigMap/default/exported": apierrors.NewConflict(schema.GroupResource{}, "exported", errors.New("uid mismatch")),
		"ConfigMap/default/typed":    errors.New("failed to create typed patch object: .data.a: expected string"),
		"CronJob/default/old":        &meta.NoKindMatchError{GroupKind: schema.GroupKind{Group: "batch", Kind: "CronJob"}},
	}
}

// A setup is a way to describe a cluster's Flux.
type setup struct {
	config string
	// instance is more of the spec of a FluxInstance; nil without the operator.
	instance *string
	// installed says that the files of Flux are in Git already.
	installed bool
}

func setups() map[string]setup {
	const decrypts = `{target: {kind: Kustomization, name: flux-system},
  patch: '[{"op": "add", "path": "/spec/decryption", "value": {"provider": "sops"}}]'}`
	return map[string]setup{
		"no config":                 {},
		"lockdown":                  {config: "lockdown: true"},
		"patches that decrypt":      {config: "patches: [" + decrypts + "]"},
		"installed":                 {installed: true},
		"installed, then lockdown":  {installed: true, config: "lockdown: true"},
		"operator":                  {instance: new("")},
		"operator with a config":    {instance: new(""), config: "timeout: 5m"},
		"operator with multitenant": {instance: new(", cluster: {multitenant: true}")},
		"operator that decrypts":    {instance: new(", kustomize: {patches: [" + decrypts + "]}")},
		"operator with Flux 2.7":    {instance: new(", distribution: {version: '~2.7.3'}")},
	}
}

// faultsOfFiles returns the checks and places of the warnings and failures that are about a file of the user's.
func faultsOfFiles(findings finding.List) (faults []string) {
	for _, f := range findings {
		if f.File != "" && (f.Status == finding.Warn || f.Status == finding.Fail) {
			faults = append(faults, fmt.Sprintf("%s %s:%d", f.ID, f.File, f.Line))
		}
	}
	slices.Sort(faults)
	return faults
}

func checkFiles(t *testing.T, w *world) finding.List {
	clone := Clone{Files: w.State.Repo.Head.Value, URLs: []string{fixture.SSHURL}}
	roots, err := model.Roots(clone)
	if err != nil {
		t.Fatal(err)
	}
	cfg := *w.Config
	cfg.Path = path
	report, err := Check(t.Context(), Targets(&cfg, roots, nil, "main")[0], clone)
	if err != nil {
		t.Fatal(err)
	}
	return report.Findings
}

// compareWithInstall puts each mistake into a folder of the root Kustomization, or of one below it.
func compareWithInstall(t *testing.T, s setup, inRoot, inChild []string) (offline, online finding.List) {
	w := fixture.New(t)
	if s.installed {
		w.Install(minimal)
	}
	if s.instance != nil {
		w.Commit(files{path + "/flux.yaml": describingInstance(*s.instance)})
		hasOperator(w)
	}
	w.Configure(s.config)
	w.Rejections = rejections()
	w.Commit(files{
		path + "/apps.yaml": fixture.Child("apps", "apps"), "apps/app.yaml": fixture.ConfigMap("web"),
		"empty/kustomization.yaml": "resources: []", "twin/a.yaml": fixture.ConfigMap("twin"),
		"vars/a.yaml": fixture.Manifest("v1", "ConfigMap", "default/vars", "data: {b: '${B}'}"),
	})
	for parent, names := range map[string][]string{path: inRoot, "apps": inChild} {
		for i, name := range names {
			for file, content := range mistakes()[name] {
				w.Commit(files{fmt.Sprintf("%s/%d/%s", parent, i, file): content})
			}
		}
	}
	offline, online = checkFiles(t, w), Install(w.Config, w.State, w.Plan(), true)
	// An install reports what its own options would stop as an effect of the run, and not as a fault of a file.
	stalls := kube.Where(online, func(f finding.Finding) bool { return f.ID == finding.PlanStalls })
	others := kube.Where(offline, func(f finding.Finding) bool {
		return !strings.Contains(f.Summary, "default/tenant cannot read") ||
			!strings.Contains(fmt.Sprint(stalls), "default/tenant")
	})
	if a, b := faultsOfFiles(others), faultsOfFiles(online); !slices.Equal(a, b) {
		t.Errorf("in the root %q, below it %q:\ncheck finds   %q\ninstall finds %q", inRoot, inChild, a, b)
	}
	// An install goes on if only a Kustomization below the root is broken, so the reverse does not hold.
	if online.Err() != nil && offline.Err() == nil {
		t.Errorf("in the root %q, below it %q: check passes, and install finds %v", inRoot, inChild, online.Failures())
	}
	return offline, online
}

func TestCheckAndADryRunFindTheSameFaults(t *testing.T) {
	t.Parallel()
	names := slices.Sorted(maps.Keys(mistakes()))
	for i, name := range slices.Sorted(maps.Keys(setups())) {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(21, uint64(i)))
			order := slices.Clone(names)
			random.Shuffle(len(order), func(a, b int) { order[a], order[b] = order[b], order[a] })
			found := 0
			for some := range slices.Chunk(order, 3) {
				split := random.IntN(len(some) + 1)
				offline, _ := compareWithInstall(t, setups()[name], some[:split], some[split:])
				found += len(faultsOfFiles(offline))
			}
			if found < len(order)/3 {
				t.Errorf("only %d faults were found", found)
			}
		})
	}
}

func TestCheckAndADryRunGiveTheSameVerdict(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		setup, mistake string
		fails          finding.ID
	}{
		{"no config", "a remote base", ""},
		{"lockdown", "a remote base", finding.BuildRoot},
		{"operator with multitenant", "a remote base", finding.BuildRoot},
		{"no config", "a missing file beside one", finding.BuildRoot},
		{"no config", "an encrypted Secret", finding.BuildDecryption},
		{"patches that decrypt", "an encrypted Secret", ""},
		{"operator that decrypts", "an encrypted Secret", ""},
		{"no config", "a uid", finding.BuildSchema},
	} {
		t.Run(c.setup+" and "+c.mistake, func(t *testing.T) {
			offline, online := compareWithInstall(t, setups()[c.setup], []string{c.mistake}, nil)
			for _, findings := range []finding.List{offline, online} {
				var ids []string
				for _, f := range findings.Failures() {
					ids = append(ids, string(f.ID))
				}
				if strings.Join(ids, " ") != string(c.fails) {
					t.Errorf("want a failure of %q, got %v", c.fails, findings.Failures())
				}
			}
		})
	}
}

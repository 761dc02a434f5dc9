package preflight

import (
	"fmt"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func TestFieldsOfTheSourceThatGitLacks(t *testing.T) {
	const verify, verified = "spec: {verify: {secretRef: {name: signers}}}", "status: {sourceVerificationMode: HEAD}"
	inGit := func(pointer, json string) func(*world) {
		return synced(fixture.Patched("GitRepository", pointer, json))
	}
	merges := inGit("/metadata/annotations", `{"kustomize.toolkit.fluxcd.io/ssa": "Merge"}`)
	for name, c := range map[string]struct {
		change  func(*world)
		removed string
	}{
		"dropped by Git":      {patch(source, flux.Kustomize, verify), "[spec.verify]"},
		"set by a person":     {patch(source, "person", "spec: {proxySecretRef: {name: a}}"), "[spec.proxySecretRef]"},
		"a pin":               {patch(source, "bot", "spec: {ref: {tag: v1}}"), "[spec.ref.tag]"},
		"an empty ignore":     {patch(source, "person", "spec: {ignore: ''}"), "[spec.ignore]"},
		"another timeout":     {patch(source, "person", "spec: {timeout: 1s}"), "[spec.timeout]"},
		"a blocking verify":   {patch(source, "person", verify), "[spec.verify]"},
		"a verify that works": {change: both(patch(source, "person", verify), patch(source, "", verified))},
		"a suspension":        {change: patch(source, "flux", "spec: {suspend: true}")},
		"added by a webhook":  {change: patch(source, "", "spec: {ignore: x}")},
		"in Git too":          {change: inGit("/spec/ignore", `"x"`)},
		"merged on purpose":   {change: both(merges, patch(source, "person", "spec: {ignore: x}"))},
		"defaults": {
			change: patch(source, "flux", "spec: {timeout: 1m0s, provider: generic, recurseSubmodules: false}"),
		},
		"the default mode": {change: both(inGit("/spec/verify", `{"secretRef": {"name": "signers"}}`),
			patch(source, "flux", "spec: {verify: {mode: HEAD}}"))},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			w.Install(minimal)
			c.change(w)
			p := w.Plan()
			var removed string
			if stray := p.StraySource(); stray != nil {
				removed = fmt.Sprint(stray.Strays)
			}
			if removed != c.removed || p.Empty() != (c.removed == "") {
				t.Errorf("the plan removes %q and has the changes %v; want %q", removed, p.Steps.Changes(), c.removed)
			}
		})
	}
}

func TestDoctorNamesFieldsThatGitLacks(t *testing.T) {
	table(t, planWith(plan.ForDoctor, Doctor), map[string]row{
		"dropped by Git": {
			installed: minimal, want: "warn flux.drift spec.verify, which Git no longer has",
			change: patch(source, flux.Kustomize, "spec: {verify: {secretRef: {name: signers}}}"),
		},
		"set by a person": {
			installed: minimal, want: "warn flux.drift spec.timeout, which is not in Git",
			change: patch(source, "person", "spec: {timeout: 1s}"),
		},
		"a pin that Git has dropped": {
			installed: minimal, want: "warn flux.drift spec.ref.tag, which Git no longer has",
			change: patch(source, flux.Kustomize, "spec: {ref: {tag: v1}}"),
		},
		"a pin from another manager": {
			installed: minimal, want: "fail flux.drift manager bot",
			change: patch(source, "bot", "spec: {ref: {tag: v1}}"),
		},
		"a pin in Git": {installed: minimal, change: synced(fixture.Patched("GitRepository", "/spec/ref/tag", `"v1"`))},
	})
}

func TestTheRemovalOfAFieldMayCauseDeletions(t *testing.T) {
	dropsApp := commit(files{path + "/app.yaml": ""})
	table(t, install, map[string]row{
		"a pin holds a deletion back": {
			installed: minimal, want: "fail plan.deletes ConfigMap/default/app",
			change: both(patch(source, "bot", "spec: {ref: {tag: v1}}"), dropsApp),
		},
		"a timeout does not": {
			installed: minimal, want: "warn plan.deletes in Git now",
			change: both(patch(source, "bot", "spec: {timeout: 5m}"), dropsApp),
		},
	})
}

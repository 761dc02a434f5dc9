package rules

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/runtime/secrets"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// AheadOfMerge is about a Flux that is running: it applies the commit as soon as that is merged, before a second run
// can prepare for it.
func (Catalog) AheadOfMerge() Rule {
	return Rule{IDs: []finding.ID{finding.SyncAhead}, For: Install, Needs: Cluster, Run: aheadOfMerge}
}

func aheadOfMerge(p *Pass) (findings finding.List) {
	if !proposes(p) || p.Install.Root == nil || p.Plan.Moves {
		return nil
	}
	if steps := append(inputSteps(p), credentialSteps(p)...); len(steps) > 0 {
		findings = append(findings, finding.SyncAhead.
			Failf("from the merge on, Flux needs a Secret that the cluster does not have").
			With(steps...).Fixf("take these steps, and run again"))
	}
	return findings
}

func inputSteps(p *Pass) (steps []string) {
	for _, o := range p.Plan.Inputs {
		if o.Action != plan.Create || o.GetKind() != "Secret" {
			continue
		}
		step := fmt.Sprintf("kubectl -n %s create secret generic %s", o.GetNamespace(), o.GetName())
		data, _, _ := unstructured.NestedStringMap(o.Object, "data")
		for _, key := range slices.Sorted(maps.Keys(data)) {
			step += " --from-file " + key + "=FILE"
		}
		if kind, typed, _ := unstructured.NestedString(o.Object, "type"); typed {
			step += " --type " + kind
		}
		steps = append(steps, step)
	}
	return steps
}

// credentialSteps makes a Secret beside the one in use, if that one would not serve the merged source.
func credentialSteps(p *Pass) []string {
	c, url := p.Plan.Credential, p.Plan.Source.Spec.URL
	if c.During == nil {
		return nil
	}
	name, newHost := c.During.Name, c.NewHostKeys && p.Install.FromGit() && p.Install.Source.Spec.URL != url
	if !newHost && (c.Why == "" || !c.Switches && name == p.Install.SecretName()) {
		return nil
	}
	var rename []string
	if name == p.Install.SecretName() {
		name, rename = "NAME", []string{"add --secret-name NAME to this command"}
	}
	create := fmt.Sprintf("git %s --url %s, and register the key that it prints", name, url)
	switch c.Auth {
	case config.Token:
		create = fmt.Sprintf("git %s --url %s --username git --password TOKEN", name, url)
	case config.GitHubApp:
		create = "githubapp " + name + " --app-id ID --app-installation-id ID --app-private-key FILE"
		if base := c.During.Data[secrets.KeyGitHubAppBaseURL]; base != nil {
			create += " --app-base-url " + string(base)
		}
	}
	return append([]string{"flux -n " + c.During.Namespace + " create secret " + create}, rename...)
}

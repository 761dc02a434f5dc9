package plan

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// instanceConflicts compares where the FluxInstance syncs from with the target, and with what the cluster follows.
func (p *planner) instanceConflicts() (findings finding.List) {
	t, o := &p.state.Target, p.Operator
	refuse := func(field, has, wanted string) {
		findings = append(findings, finding.SyncTarget.
			Failf("the FluxInstance in %s makes the cluster follow %s, not %s", o.File, has, wanted).
			Fixf("correct %s in that file, or run the command with the value that it has", field))
	}
	switch {
	case o.Described.Spec.Sync.URL == "":
		return finding.List{finding.OperatorInstance.
			Failf("the FluxInstance in %s has no sync, so Flux would apply nothing", o.File).
			Fixf("set its sync.url, sync.ref and sync.path")}
	case o.Described.Namespace != p.Layout.Namespace:
		return finding.List{finding.OperatorInstance.
			Failf("the FluxInstance in %s is in namespace %q, not %s", o.File, o.Described.Namespace, p.Layout.Namespace).
			Fixf("set its namespace, or specify that one with --namespace")}
	case p.readsGit() && !t.Is(p.Source.Spec.URL):
		refuse("sync.url", "repository "+p.Source.Spec.URL, t.Repo.String())
	case !p.readsGit(), render.Pin(p.Source) != "":
		findings = append(findings, finding.SyncFollows.
			Unknownf("the cluster follows %s %s, %s; the checks used branch %s of %s in its place",
				p.Source.Kind, p.Source.Spec.URL, render.Pin(p.Source), t.Branch, t.Repo))
	case render.Branch(p.Source) != t.Branch && (p.cfg.Branch != "" || t.FirstBranch != ""):
		refuse("sync.ref", "branch "+render.Branch(p.Source), t.Branch)
	}
	if path := render.Path(p.Root); path != p.Layout.Path {
		refuse("sync.path", "path "+render.Dotted(path), render.Dotted(p.Layout.Path))
	}

	source, root := p.state.Install.Source, p.state.Install.Root
	if source == nil || root == nil || !p.hasSynced() { // before the first sync, a wrong address is corrected in Git
		return findings
	}
	sameURL := source.Spec.URL == p.Source.Spec.URL || p.readsGit() && t.Is(source.Spec.URL)
	if findings.Err() == nil && (!sameURL || render.Path(root) != p.Layout.Path) {
		findings = append(findings, finding.SyncTarget.
			Failf("the cluster follows another repository or path than the FluxInstance in %s", o.File).
			With(fmt.Sprintf("now:   %s %s", source.Spec.URL, render.Dotted(render.Path(root))),
				fmt.Sprintf("asked: %s %s", p.Source.Spec.URL, render.Dotted(p.Layout.Path))).
			Fixf("check the context; to move the cluster, change the FluxInstance in the repository that it follows now"))
	}
	return findings
}

// instanceField is what to edit in a FluxInstance instead of giving one of the options.
type instanceField struct {
	name    string
	options []string
}

// instanceFields covers each option that shapes Flux's own files.
func instanceFields() []instanceField {
	return []instanceField{
		{"distribution.version", []string{"version", "flux-binary"}},
		{"distribution.artifact", []string{"manifests"}},
		{"distribution.registry", []string{"registry"}},
		{"distribution.imagePullSecret", []string{"image-pull-secret"}},
		{"components", []string{"profile", "components", "components-extra"}},
		{"cluster.size", []string{"size"}},
		{"cluster.type", []string{"platform"}},
		{"cluster.domain", []string{"cluster-domain"}},
		{"cluster.networkPolicy", []string{"network-policy"}},
		{"cluster.multitenant", []string{"lockdown"}},
		{"sync.interval", []string{"interval"}},
		{"sync.pullSecret", []string{"secret-name"}},
		{"storage", []string{"storage"}},
		{"sharding", []string{"shards"}},
		{"kustomize.patches", []string{
			"watch-all-namespaces", "log-level", "toleration-keys", "recurse-submodules", "sparse-checkout",
			"controllers", "patches", "nodes", "signedCommits", "proxy", "privateCA", "sync",
		}},
		// These are separate objects, which belong in the repository.
		{"", []string{"webhook", "commitStatus", "alerts"}},
	}
}

// optionsOfInstance refuses the options that the FluxInstance decides. To ignore one would hide that it has no effect.
func (p *planner) optionsOfInstance() (findings finding.List) {
	cfg, file := p.cfg, p.Operator.File
	refuse := func(option, field string) {
		f := finding.OperatorOption.Failf("%s has no effect, because the FluxInstance in %s describes Flux", cfg.Origin(option), file).
			Fixf("remove that option, and set %s in the FluxInstance", field)
		if field == "" {
			f = f.Fixf("remove that option, and add the Receiver, Provider or Alert to the repository")
		}
		findings = append(findings, f)
	}
	for _, field := range instanceFields() {
		for _, option := range field.options {
			if cfg.Given(option) && (option != "profile" || cfg.Profile != config.Auto) {
				refuse(option, field.name)
			}
		}
	}
	sync := render.Sync{Source: p.Source}.Options(p.Layout.Namespace)
	if cfg.Auth != "" && (!p.readsGit() || cfg.Auth.Kind() != creds.AuthOf(sync.URL, sync.Secret, sync.Provider)) {
		refuse("auth", "sync.url, sync.pullSecret and sync.provider")
	}
	if p.readsGit() && sync.Secret == "" && creds.AuthOf(sync.URL, "", sync.Provider) != config.NoAuth {
		findings = append(findings, finding.OperatorInstance.
			Failf("the FluxInstance in %s has no sync.pullSecret, and %s needs a credential", file, sync.URL).
			Fixf("set sync.pullSecret to a name, such as %s; fluxstrap then creates that Secret", p.Layout.Namespace))
	}
	if own := prereq.TreeOf(p.Builds()).OfChart(operator.Name); own != nil && cfg.OperatorChart != "" {
		findings = append(findings, finding.OperatorOption.
			Failf("%s has no effect, because the HelmRelease in %s installs the operator", cfg.Origin("operator-chart"), own.File).
			Fixf("remove that option, and change the source of that HelmRelease"))
	}
	return findings
}

package desire

import (
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// instanceFaults finds what keeps the FluxInstance of a tree from describing the cluster, by the files and the config.
func instanceFaults(cfg *config.Config, tree *model.Tree, layout render.Layout) finding.List {
	instance, file := tree.Flux.Instance, tree.Flux.InstanceFile
	source, root, _ := instance.SyncObjects() // the tree was built with them
	var findings finding.List
	switch {
	case instance.Spec.Sync.URL == "":
		findings = finding.List{finding.OperatorInstance.
			Failf("the FluxInstance in %s has no sync, so Flux would apply nothing", file).
			Fixf("set its sync.url, sync.ref and sync.path")}
	case instance.Namespace != layout.Namespace:
		findings = finding.List{finding.OperatorInstance.
			Failf("the FluxInstance in %s is in namespace %q, not %s", file, instance.Namespace, layout.Namespace).
			Fixf("set its namespace, or specify that one with --namespace")}
	case render.Path(root) != layout.Path:
		findings = finding.List{
			followsOther(file, "sync.path", "path "+render.Dotted(render.Path(root)), render.Dotted(layout.Path)),
		}
	}
	return append(findings, optionsOfInstance(cfg, tree, source)...)
}

func followsOther(file, field, has, wanted string) finding.Finding {
	return finding.SyncTarget.Failf("the FluxInstance in %s makes the cluster follow %s, not %s", file, has, wanted).
		Fixf("correct %s in that file, or run the command with the value that it has", field)
}

// targetConflicts compares where the FluxInstance syncs from with the target, and with what the cluster follows.
func targetConflicts(r *request, d *Desired) (findings finding.List) {
	t, file, readsGit := &r.state.Target, d.Operator.File, d.Source.Kind == sourcev1.GitRepositoryKind
	switch {
	case readsGit && !t.Is(d.Source.Spec.URL):
		return finding.List{followsOther(file, "sync.url", "repository "+d.Source.Spec.URL, t.Repo.String())}
	case !readsGit, render.Pin(d.Source) != "":
		findings = finding.List{finding.SyncFollows.
			Unknownf("the cluster follows %s %s, %s; the checks used branch %s of %s in its place",
				d.Source.Kind, d.Source.Spec.URL, render.Pin(d.Source), t.Branch, t.Repo)}
	case render.Branch(d.Source) != t.Branch && (r.cfg.Branch != "" || t.FirstBranch != ""):
		return finding.List{followsOther(file, "sync.ref", "branch "+render.Branch(d.Source), t.Branch)}
	}

	source, root := r.state.Install.Source, r.state.Install.Root
	if source == nil || !r.state.Install.HasSynced() { // before the first sync, a wrong address is corrected in Git
		return findings
	}
	sameURL := source.Spec.URL == d.Source.Spec.URL || readsGit && t.Is(source.Spec.URL)
	if sameURL && render.Path(root) == d.Layout.Path {
		return append(findings, changedRef(d, source)...)
	}
	return append(findings, finding.SyncTarget.
		Failf("the cluster follows another repository or path than the FluxInstance in %s", file).
		With(fmt.Sprintf("now:   %s %s", source.Spec.URL, render.Dotted(render.Path(root))),
			fmt.Sprintf("asked: %s %s", d.Source.Spec.URL, render.Dotted(d.Layout.Path))).
		Fixf("check the context; to move the cluster, change the FluxInstance in the repository that it follows now"))
}

// changedRef refuses a handover that would also move the cluster. Once the operator runs Flux, Git decides the ref.
func changedRef(d *Desired, live *kube.Source) finding.List {
	now, asked := scan.RevisionOf(live), scan.RevisionOf(d.Source)
	if now == asked || d.Source.Kind != sourcev1.GitRepositoryKind || operator.Manages(live) {
		return nil
	}
	return finding.List{finding.SyncTarget.
		Failf("the cluster follows %s, and the FluxInstance in %s would make it follow %s", now, d.Operator.File, asked).
		Fixf("set sync.ref to what the cluster follows now, and change it in a later commit")}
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
func optionsOfInstance(cfg *config.Config, tree *model.Tree, source *kube.Source) (findings finding.List) {
	file, readsGit := tree.Flux.InstanceFile, source.Kind == sourcev1.GitRepositoryKind
	refuse := func(option, field string) {
		f := finding.OperatorOption.
			Failf("%s has no effect, because the FluxInstance in %s describes Flux", cfg.Origin(option), file).
			Fixf("remove that option, and set %s in the FluxInstance", field)
		if field == "" {
			f = f.Fixf("remove that option, and add the Receiver, Provider or Alert to the repository")
		}
		findings = append(findings, f)
	}
	for _, field := range instanceFields() {
		for _, option := range field.options {
			choosesNothing := option == "profile" && cfg.Profile == config.Auto || option == "version" && cfg.Version == ""
			if cfg.Given(option) && !choosesNothing {
				refuse(option, field.name)
			}
		}
	}
	sync := render.Sync{Source: source}.Options(source.Namespace)
	if cfg.Auth != "" && (!readsGit || cfg.Auth.Kind() != creds.AuthOf(sync.URL, sync.Secret, sync.Provider)) {
		refuse("auth", "sync.url, sync.pullSecret and sync.provider")
	}
	if readsGit && sync.Secret == "" && creds.AuthOf(sync.URL, "", sync.Provider) != config.NoAuth {
		findings = append(findings, finding.OperatorInstance.
			Failf("the FluxInstance in %s has no sync.pullSecret, and %s needs a credential", file, sync.URL).
			Fixf("set sync.pullSecret to a name, such as %s; fluxstrap then creates that Secret", source.Namespace))
	}
	if own := prereq.TreeOf(tree.Builds()).OfChart(operator.Name); own != nil && cfg.OperatorChart != "" {
		findings = append(findings, finding.OperatorOption.
			Failf("%s has no effect, because the HelmRelease in %s installs the operator",
				cfg.Origin("operator-chart"), own.File).
			Fixf("remove that option, and change the source of that HelmRelease"))
	}
	return findings
}

package preflight

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// largeFits minds the limits of --size large. The scheduler does not, and a node that is smaller runs out of memory in the controller's stead.
func largeFits(s subject) finding.List {
	if s.plan.Choice.Size != config.Large || !s.makesPods() || s.Cluster.Capacity.Err != nil || s.Cluster.Autoscaler != "" {
		return nil
	}
	nodes := s.plan.Place(s.State, s.plan.Choice).Nodes
	for _, w := range s.newPods() {
		limit := w.Deployment.Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory]
		if !plan.Holds(nodes, limit.Value()) {
			return one(finding.CapacityLimits.Failf("size large allows %s to use %s of memory, "+
				"which is more than any node has", w.Deployment.Name, &limit).
				Fixf("use --size default, or larger nodes"))
		}
	}
	return nil
}

// patchesMatch catches what kustomize passes over in silence.
func patchesMatch(s subject) (findings finding.List) {
	if len(s.plan.Objects) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.Config.Tuning)) {
		if !slices.Contains(s.plan.Choice.Components, name) {
			findings = append(findings, finding.BuildPatches.Failf("%s is not among the controllers that are installed", s.Config.Origin("controllers."+name)).
				Fixf("add it with componentsExtra or a larger profile, or remove its settings"))
		}
	}
	if len(s.Config.Patches) == 0 {
		return findings
	}
	// A patch that deletes its target leaves no match in the build, so the generated objects count too.
	objects, _ := render.Objects(s.plan.Commit.Files(), s.plan.Layout.File(render.ComponentsFile))
	for _, o := range s.plan.Built() {
		if s.plan.InFolder(o) {
			objects = append(objects, o.Unstructured)
		}
	}
	for i, patch := range s.Config.Patches {
		if !slices.ContainsFunc(append(objects, s.plan.Wanted()...), func(o *unstructured.Unstructured) bool { return selects(patch.Target, o) }) {
			findings = append(findings, finding.BuildPatches.Failf("%s matches none of Flux's objects", s.Config.Origin(fmt.Sprintf("patches[%d].target", i))).
				Fixf("correct its kind, name or labelSelector; fluxstrap install --dry-run lists the objects"))
		}
	}
	return findings
}

// selects takes a selector that the config has validated.
func selects(target config.Selector, o *unstructured.Unstructured) bool {
	matches := func(pattern, text string) bool {
		return pattern == "" || regexp.MustCompile("^(?:"+pattern+")$").MatchString(text)
	}
	selector, _ := labels.Parse(target.LabelSelector)
	return matches(target.Kind, o.GetKind()) && matches(target.Name, o.GetName()) && selector.Matches(labels.Set(o.GetLabels()))
}

// shardsInUse refuses to leave objects that no controller would ever look at again.
func shardsInUse(s subject) (findings finding.List) {
	for _, shard := range flux.Without(s.plan.Installed.Shards, s.plan.Setup.Shards) {
		var orphans []string
		for _, o := range s.Cluster.Objects.Value {
			if o.GetLabels()[flux.ShardLabel] == shard {
				orphans = append(orphans, ssautils.FmtUnstructured(o))
			}
		}
		if orphans != nil && s.plan.Rendered {
			findings = append(findings, finding.FluxShardInUse.Failf("shard %s still has %s, which no controller would reconcile", shard, finding.Count(len(orphans), "object")).
				With(finding.First(10, orphans)...).
				Fixf("remove the label %s from them first, or move them to another shard", flux.ShardLabel))
		}
	}
	return findings
}

func undecryptable(s subject) (findings finding.List) {
	for _, l := range s.plan.Evidence.Undecryptable {
		status := finding.Warn
		if l.InRoot {
			status = finding.Fail
		}
		f := finding.BuildDecryption.Isf(status, "no key in the cluster can decrypt %s", where(l.Object)).
			With("it is encrypted for " + strings.Join(l.Recipients, ", ")).
			Fixf("pass that key with --sops-age-key-file, or add the cluster's key to the file with `sops " +
				"updatekeys`")
		findings = append(findings, f)
	}
	return findings
}

func webhook(s subject) finding.List {
	err, status := s.plan.Evidence.WebhooksErr, s.missingAccess
	if !slices.ContainsFunc(s.plan.Changed(), func(o *plan.Object) bool { return o.GetName() == render.WebhookName }) || !forge.Denied(err) {
		status = finding.Unknown
	}
	if err == nil {
		return nil
	}
	return one(finding.RepoWebhook.Isf(status, "the repository's webhooks cannot be listed: %v", err).
		Fixf("use a token with %s", s.Config.Provider.Spec().Needs.Webhooks))
}

// featureLimits names the combinations that Flux itself does not carry.
func featureLimits(s subject) (findings finding.List) {
	if s.Config.Proxy != nil && s.plan.Credential.Auth == config.DeployKey {
		findings = append(findings, finding.SyncFetch.Warnf("SSH does not go through an HTTP proxy, "+
			"so the cluster still needs direct access to the Git host").Fixf("if it has none, use auth: token"))
	}
	if s.Config.SignedCommits != nil && s.Config.SSHSigningKeyFile != "" && flux.Older(s.plan.Components.Version, "v2.9.0") {
		findings = append(findings, finding.SyncFollows.Failf("Flux %s cannot verify SSH signatures", s.plan.Components.Version).Fixf("sign with --gpg-key-ring, or install Flux 2.9"))
	}
	return findings
}

// alertsReach warns, when alerts are turned on, of namespaces that they do not cover. An Alert sees only its own.
func alertsReach(s subject) finding.List {
	if s.plan.Setup.Alerts == nil || s.existsInCluster("Alert", s.plan.Layout.Namespace, render.AlertsName) {
		return nil
	}
	objects := slices.Clone(s.Cluster.Objects.Value)
	for _, o := range s.plan.Built() {
		objects = append(objects, o.Unstructured)
	}
	var used, covered []string
	for _, o := range objects {
		switch kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind()); kind.Kind {
		case "Alert":
			covered = append(covered, o.GetNamespace())
		case "GitRepository", "Kustomization", "HelmRelease":
			used = append(used, o.GetNamespace())
		}
	}
	missed := flux.Without(unique(used), covered)
	if len(missed) == 0 {
		return nil
	}
	return one(finding.BuildControllers.
		Warnf("alerts cover only namespace %s, but Flux also has objects in these namespaces:",
			s.plan.Layout.Namespace).
		With(finding.First(10, missed)...).Fixf("add an Alert and a Provider to each namespace whose failures you want to see"))
}

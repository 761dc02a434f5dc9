package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

func installWrites(ctx context.Context, r *run, p *Plan) writes {
	w := credentialWrites(r, p)
	w.host = repositoryWrites(r, p, w.host)
	if p.Operator != nil {
		return withInstance(r, p, w)
	}
	if r.cfg.HasFeatures || p.Moves && p.Setup.Webhook != nil {
		w.cleanup = webhookWrites(ctx, r, p, cmp.Or(r.cfg.Webhook, p.Setup.Webhook, &config.Webhook{}).URL)
	}
	w.cleanup = append(w.cleanup, formerRepositoryWrites(ctx, r, p)...)
	if !p.Installs() {
		return w
	}
	w.push = step.Push(p.Commit)
	for i, change := range w.push.Changes {
		w.push.Changes[i].Details = p.Conversion.Rewritten[change.Subject]
	}
	w.sync = []step.Step{apply(p, "the GitRepository and the root Kustomization", isSync), removeStrays(p.StraySource())}
	if suspends(r, p) {
		w.suspend, w.resume = step.Suspend(p.Root), step.Resume(p.Root)
	}
	w = withUpgrade(r, p, w)
	// A takeover removes first what could act, and last what shows the next run that work is left.
	t := &p.Takeover
	w.dismiss = []step.Step{step.Delete("Helm's record of the release", t.Records), step.DeleteInstance(t.Instance)}
	w.unmark = step.RemoveMarks(t.Tool, t.Marked)
	for _, pod := range crashingPods(r, p) {
		w.restart = append(w.restart, step.RestartPod(pod))
	}

	// Dropped controllers stop before a new pod is made, which might otherwise evict one of the user's.
	deployments, others := kube.OfKind(droppedParts(r, p), "Deployment")
	if deployments != nil {
		w.freeRoom = []step.Step{step.StopControllers(deployments), step.ClearFinalizers(droppedObjects(r, p))}
	}
	// The next run knows an unfinished removal by the webhook's Secret and by the ServiceAccounts, so they go last.
	accounts, others := kube.OfKind(others, "ServiceAccount")
	w.cleanup = append(w.cleanup, removeWebhookSecret(ctx, r, p)...)
	if len(others)+len(accounts) > 0 {
		w.cleanup = append(w.cleanup, step.Delete("the objects that Flux no longer needs", others),
			step.Delete("the ServiceAccounts of the removed controllers", accounts))
	}
	return w
}

// withInstance adds the FluxInstance, from which the operator makes the controllers and the two sync objects.
// It comes after the credential: the operator starts the sync at once, and a chart's health check may wait for it.
func withInstance(r *run, p *Plan, w writes) writes {
	if !p.Installs() {
		return w
	}
	in := &r.state.Install
	instance := step.Instance{Source: p.Source, Root: p.Root, File: p.Operator.File}
	for _, name := range controllers(p) {
		instance.Controllers = append(instance.Controllers, render.Find(p.Wanted(), "Deployment", name))
	}
	w.sync = installEach(p, prereq.TheInstance)
	isDown := func(name string) bool { return kube.IsDown(kube.Named(in.Deployments, name)) }
	switch lacksParts := in.Root == nil || in.Source == nil || slices.ContainsFunc(flux.Core(), isDown); {
	case p.Operator.Live != nil && lacksParts:
		w.sync = append(w.sync, step.ReconcileInstance(p.Layout.Namespace))
	case p.Operator.Live == nil && kube.Named(in.Deployments, flux.Kustomize) != nil: // the operator takes a Flux over
		w.backup = step.Backup(r.cfg.BackupDir, r.state.Cluster.Context, r.state.Cluster.Objects.Value)
	}
	w.sync = append(w.sync, instance.AwaitApplied())
	w.push = step.Push(p.Commit)
	if h := p.Operator.Handover; p.Kind == Handover {
		w.backup = step.Backup(r.cfg.BackupDir, r.state.Cluster.Context, r.state.Cluster.Objects.Value)
		w.nextStage = instance.AwaitTakenOver(h.Objects, h.Files)
	}
	if !in.HasSynced() {
		w.ready = []step.Step{instance.AwaitReady()}
	}
	return w
}

// removeWebhookSecret follows the removal of the webhook, because its token tells a later run which hook is ours.
func removeWebhookSecret(ctx context.Context, r *run, p *Plan) []step.Step {
	if !r.cfg.HasFeatures || p.Setup.Webhook != nil {
		return nil
	}
	live, _ := r.Cluster.Object(ctx, corev1.SchemeGroupVersion.WithKind("Secret"), p.Layout.Namespace, render.WebhookName)
	if live == nil || !kube.MadeByFluxstrap(live) {
		return nil
	}
	return []step.Step{step.Delete("the webhook's Secret", []*unstructured.Unstructured{live})}
}

// credentialWrites gets from the present credential to the new one, with no failed fetch in between.
func credentialWrites(r *run, p *Plan) (w writes) {
	c := p.Credential
	if c.Awaited != nil && c.Awaited.Made {
		w.manual = append(w.manual, step.SaveKey(c.Pending(), r.state.Cluster.Namespace.Value != nil))
	}
	if c.Awaited != nil {
		w.manual = append(w.manual, step.AwaitKey(c, p.Source.Spec.URL, r.cfg))
	}
	w.host = []step.Step{step.CheckSecret(c)}
	if c.Register != nil {
		w.host = append(w.host, step.AddKey(c, r.state.Repo.Missing, r.state.SuppliedKey != nil),
			step.TestKey(c, p.Source.Spec.URL))
	}

	var note string
	switch {
	case c.Stores(config.GitHubApp):
		note = ", with the App's key"
	case c.Stores(config.Token) && c.ForCluster:
		note = ", with the cluster's token"
	case c.Stores(config.Token):
		note = ", with your token"
	}
	w.secret = step.WriteSecret(c.Before, c.During, note)
	if c.NewDeployToken != "" {
		token := &step.NewDeployToken{Plan: c}
		w.host, w.secret = append(w.host, token.Create(), token.Test()), token.Store()
	}

	for _, key := range c.Retire {
		w.retire = append(w.retire, step.DeleteKey(key, ", once the cluster fetches without it"))
	}
	for _, token := range c.RetireTokens {
		w.retire = append(w.retire, step.DeleteDeployToken(token, ", once the cluster fetches without it"))
	}
	for _, secret := range c.Discard {
		w.retire = append(w.retire, step.DeleteSecret(secret))
	}
	if c.After != nil {
		w.retire = append(w.retire, step.WriteSecret(cmp.Or(c.During, c.Before), c.After, ", to finish the switch"))
	}
	return w
}

// suspends reports whether the root is suspended until its source has the new commit.
// With the old artifact it would undo our work, or prune Flux from a path that lacks it.
func suspends(r *run, p *Plan) bool {
	_, root := r.state.Install.Managed()
	if root == nil || !writesFiles(p) || !p.AppliesDirectly() {
		return false
	}
	if root.Spec.Suspend { // a person's suspension is never lifted
		return kube.SuspendedByFluxstrap(root)
	}
	behind := !strings.HasSuffix(root.Status.LastAppliedRevision, p.Base.Commit())
	justMerged := r.cfg.PullRequest && len(p.Changed()) > 0 && behind
	wouldRestoreFields := p.StraySource() != nil && behind
	return p.Commits() || justMerged || wouldRestoreFields || p.Moves || p.Upgrade.StopsFlux
}

// crashingPods would otherwise wait out their back-off, of up to five minutes, after their CRD or RBAC is restored.
func crashingPods(r *run, p *Plan) []*corev1.Pod {
	if !p.AppliesDirectly() || p.Upgrade.StopsFlux ||
		!slices.ContainsFunc(p.Changed(), func(o *Object) bool { return o.GetKind() != "Deployment" }) {
		return nil
	}
	crashing := func(c corev1.ContainerStatus) bool { return !c.Ready && c.RestartCount > 0 }
	return kube.Where(r.state.Install.Pods, func(pod *corev1.Pod) bool {
		return slices.Contains(p.Choice.Components, pod.Labels["app"]) &&
			slices.ContainsFunc(pod.Status.ContainerStatuses, crashing)
	})
}

// droppedParts lists Flux's objects that the run deletes itself.
// Flux prunes only what it has applied, which leaves out all that `flux install` created.
func droppedParts(r *run, p *Plan) []*unstructured.Unstructured {
	wanted := p.Wanted()
	return kube.Where(r.state.Cluster.Parts.Value, func(part *unstructured.Unstructured) bool {
		isPolicy := part.GetKind() == "NetworkPolicy" && strings.HasPrefix(part.GetName(), "allow-")
		dropped := slices.Contains(p.Dropped, part.GetLabels()[flux.ComponentLabel]) ||
			isPolicy && r.cfg.NetworkPolicy != nil
		ours := slices.Contains([]string{"", p.Root.Name}, part.GetLabels()[flux.OwnerNameLabel])
		return writesFiles(p) && dropped && ours && render.Find(wanted, part.GetKind(), part.GetName()) == nil
	})
}

// droppedObjects lists the objects that fluxstrap made and that a dropped controller would have to finalize.
func droppedObjects(r *run, p *Plan) []*unstructured.Unstructured {
	return kube.Where(r.state.Cluster.Objects.Value, func(o *unstructured.Unstructured) bool {
		kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
		return kube.MadeByFluxstrap(o) && slices.Contains(p.Dropped, kind.Owner)
	})
}

package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// writes are the steps that change something, by their place in the safe order. Any of them may be missing.
type writes struct {
	manual, host, dismiss, freeRoom, restart, retire, cleanup           []step.Step
	backup, push, secret, suspend, resume, stop, migrate, start, unmark step.Step
}

// sequence puts the writes in the safe order, with the waits between them.
//
// When fluxstrap applies directly, it pushes first, since Flux must find itself in Git when it starts.
// A running Flux gets the new credential first, and then the commit, which it applies itself.
func (p *planner) sequence(w writes) (steps step.List) {
	if p.Root == nil {
		return nil
	}
	adopt := step.AdoptFields(unwrap(where(p.Changed(), func(o *Object) bool { return o.Leftovers != nil })))
	steps.Add(step.Prepare, w.backup)
	steps.Add(step.Manual, w.manual...)
	steps.Add(step.Repository, w.host...)
	if !p.Upgrade.StopsFlux { // a running Flux may apply the new CRDs as soon as they are pushed
		steps.Add(step.Components, w.migrate)
		w.migrate = step.Step{}
	}

	if pin := p.AwaitedPin(&p.state.Install); pin != "" {
		steps.Add(step.Secret, w.secret)
		steps.Add(step.Sync, w.push, step.PointOfNoReturn(), p.apply("the Secrets and ConfigMaps", p.isInput))
		if !p.Commits() { // the tag may exist by now
			steps.Add(step.Fetch, step.AwaitFetch(step.Watch{Root: p.Root}))
			steps.Add(step.Fetch, step.PlanAgainUnlessFetched(p.state.Install.Root.Status.LastAppliedRevision))
		}
		steps.Add(step.Fetch, step.AwaitRelease(pin))
		return steps
	}

	var byFlux []*Object
	if p.AppliesDirectly() {
		steps.Add(step.Components, w.push, step.PointOfNoReturn())
		steps.Add(step.Components, p.prerequisiteSteps()...)
		steps.Add(step.Components, w.dismiss...)
		steps.Add(step.Components, w.suspend, w.stop)
		steps.Add(step.Components, w.freeRoom...)
		steps.Add(step.Components, w.migrate)
		isComponent := func(o *Object) bool { return !isSync(o) }
		steps.Add(step.Components, adopt, w.unmark, p.apply("the CRDs and controllers", isComponent), w.start)
		steps.Add(step.Components, w.restart...)
		steps.Add(step.Secret, w.secret)
		steps.Add(step.Sync, p.apply("the GitRepository and the root Kustomization", isSync))
		steps.Add(step.Sync, removeStrays(p.StraySource()))
	} else {
		steps.Add(step.Components, p.prerequisiteSteps()...)
		steps.Add(step.Components, adopt)
		steps.Add(step.Secret, w.secret)
		if p.Commits() {
			steps.Add(step.Sync, w.push, step.PointOfNoReturn())
		}
		steps.Add(step.Sync, w.freeRoom...)
		// The source is applied too: its old address or credential may keep Flux from seeing the commit.
		steps.Add(step.Sync, p.apply("the Secrets and ConfigMaps", p.isInput), p.apply("the source", isSource))
		steps.Add(step.Sync, removeStrays(p.StraySource()))
		byFlux = where(p.Changed(), func(o *Object) bool { return !p.isInput(o) && !isSource(o) })
	}

	// The old credential is removed only after a fetch that was requested after the switch.
	// A commit, or a switch to another kind, could lead back to it until Flux has applied everything.
	var retireEarly []step.Step
	if !p.Commits() && !p.Credential.Switches {
		retireEarly, w.retire = w.retire, nil
	}
	quiet := !steps.Writes() && len(retireEarly)+len(w.retire)+len(w.cleanup) == 0
	steps.Add(step.Fetch, step.AwaitFetch(p.watch(quiet)), step.PointOfNoReturn())
	steps.Add(step.Fetch, step.IfOtherRevision(step.ConfirmFiles(p.Commit)))
	steps.Add(step.Fetch, retireEarly...)

	rootExists := kube.Named(p.state.Install.Kustomizations, p.Root.Name) != nil
	request := rootExists && (!p.Commits() || p.suspends())
	steps.Add(step.Apply, w.resume, step.AwaitApply(p.Root, request, append(describe(byFlux), p.prunes()...)))
	steps.Add(step.Rollout, step.AwaitRollout(p.controllers()))
	confirmObjects := step.ConfirmObjects(p.confirmable(), pinOf(p.Source))
	steps.Add(step.Rollout, step.Together(step.ConfirmFiles(p.Commit), confirmObjects))
	steps.Add(step.Cleanup, slices.Concat(w.retire, w.cleanup)...)
	return steps
}

func (p *planner) installSteps(ctx context.Context) step.List {
	w := p.credentialWrites()
	w.host = p.repositoryWrites(w.host)
	if p.cfg.HasFeatures {
		w.cleanup = p.webhookWrites(ctx, cmp.Or(p.cfg.Webhook, &config.Webhook{}).URL)
	}
	if !p.Rendered {
		return p.sequence(w)
	}
	w.push = step.Push(p.Commit)
	if p.suspends() {
		w.suspend, w.resume = step.Suspend(p.Root), step.Resume(p.Root)
	}
	p.upgradeWrites(&w)
	p.takeoverWrites(&w)
	for _, pod := range p.crashingPods() {
		w.restart = append(w.restart, step.RestartPod(pod))
	}

	// Dropped controllers stop before a new pod is made, which might otherwise evict one of the user's.
	deployments, others := kube.OfKind(p.droppedParts(), "Deployment")
	if deployments != nil {
		w.freeRoom = []step.Step{step.StopControllers(deployments), step.ClearFinalizers(p.droppedObjects())}
	}
	// The next run knows an unfinished removal by the webhook's Secret and by the ServiceAccounts, so they go last.
	accounts, others := kube.OfKind(others, "ServiceAccount")
	w.cleanup = slices.Concat(w.cleanup, p.removeInputs(ctx))
	if len(others)+len(accounts) > 0 {
		w.cleanup = append(w.cleanup, step.Delete("the objects that Flux no longer needs", others),
			step.Delete("the ServiceAccounts of the removed controllers", accounts))
	}
	return p.sequence(w)
}

// credentialWrites gets from the present credential to the new one, with no failed fetch in between.
func (p *planner) credentialWrites() (w writes) {
	c := p.Credential
	if c.Awaited != nil && c.Awaited.Made {
		w.manual = append(w.manual, step.SaveKey(c.Pending(), p.state.Cluster.Namespace.Value != nil))
	}
	if c.Awaited != nil {
		w.manual = append(w.manual, step.AwaitKey(c, p.Source.Spec.URL, p.cfg))
	}
	w.host = []step.Step{step.CheckSecret(c)}
	if c.Register != nil {
		w.host = append(w.host, step.AddKey(c, p.state.Repo.Missing, p.state.SuppliedKey != nil),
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
func (p *planner) suspends() bool {
	_, root := p.state.Install.Managed()
	if root == nil || !p.Rendered || !p.AppliesDirectly() {
		return false
	}
	if root.Spec.Suspend { // a person's suspension is never lifted
		return kube.SuspendedByFluxstrap(root)
	}
	behind := !strings.HasSuffix(root.Status.LastAppliedRevision, p.Commit.Base.Commit())
	justMerged := p.cfg.PullRequest && len(p.Changed()) > 0 && behind
	wouldRestoreFields := p.StraySource() != nil && behind
	return p.Commits() || justMerged || wouldRestoreFields || p.Moves || p.Upgrade.StopsFlux
}

// crashingPods would otherwise wait out their back-off, of up to five minutes, after their CRD or RBAC is restored.
func (p *planner) crashingPods() []*corev1.Pod {
	if !p.AppliesDirectly() || p.Upgrade.StopsFlux ||
		!slices.ContainsFunc(p.Changed(), func(o *Object) bool { return o.GetKind() != "Deployment" }) {
		return nil
	}
	crashing := func(c corev1.ContainerStatus) bool { return !c.Ready && c.RestartCount > 0 }
	return where(p.state.Install.Pods, func(pod *corev1.Pod) bool {
		return slices.Contains(p.Choice.Components, pod.Labels["app"]) &&
			slices.ContainsFunc(pod.Status.ContainerStatuses, crashing)
	})
}

// droppedParts lists Flux's objects that the run deletes itself.
// Flux prunes only what it has applied, which leaves out all that `flux install` created.
func (p *planner) droppedParts() []*unstructured.Unstructured {
	wanted := p.Wanted()
	return where(p.state.Cluster.Parts.Value, func(part *unstructured.Unstructured) bool {
		isPolicy := part.GetKind() == "NetworkPolicy" && strings.HasPrefix(part.GetName(), "allow-")
		dropped := slices.Contains(p.Dropped, part.GetLabels()[flux.ComponentLabel]) ||
			isPolicy && p.cfg.NetworkPolicy != nil
		ours := slices.Contains([]string{"", p.Root.Name}, part.GetLabels()[flux.OwnerNameLabel])
		return p.Rendered && dropped && ours && render.Find(wanted, part.GetKind(), part.GetName()) == nil
	})
}

// droppedObjects lists the objects that fluxstrap made and that a dropped controller would have to finalize.
func (p *planner) droppedObjects() []*unstructured.Unstructured {
	return where(p.state.Cluster.Objects.Value, func(o *unstructured.Unstructured) bool {
		kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
		return kube.MadeByFluxstrap(o) && slices.Contains(p.Dropped, kind.Owner)
	})
}

func isSource(o *Object) bool { return o.GetKind() == sourcev1.GitRepositoryKind }
func isSync(o *Object) bool   { return isSource(o) || o.GetKind() == kustomizev1.KustomizationKind }

func (p *planner) apply(what string, keep func(*Object) bool) step.Step {
	objects := where(p.Changed(), func(o *Object) bool { return keep(o) && !p.appliesFirst(o) })
	return step.ApplyObjects(what, unwrap(objects), describe(objects))
}

func describe(objects []*Object) (changes []step.Change) {
	for _, o := range objects {
		change := step.Change{Action: string(o.Action), Subject: o.String()}
		for _, field := range o.Leftovers {
			isMark := func(key string) bool { return strings.HasSuffix(field, "."+key) } // their own step lists those
			if !slices.ContainsFunc(slices.Concat(o.marks.Labels, o.marks.Annotations), isMark) {
				change.Details = append(change.Details, "loses "+field+", which the earlier installer set")
			}
		}
		for _, field := range o.Strays {
			if !slices.Contains(o.Leftovers, "."+field) {
				change.Details = append(change.Details, "loses "+field+", which Git does not have")
			}
		}
		changes = append(changes, change)
	}
	return changes
}

// watch says what the waits look at. A quiet run is one that writes nothing.
func (p *planner) watch(quiet bool) step.Watch {
	w := step.Watch{Root: p.Root, NewCredential: p.Credential.Why != ""}
	if p.AppliesDirectly() { // a controller that cannot start is then reported during the first wait
		w.Controllers = p.controllers()
	}
	root, source := p.state.Install.Root, p.state.Install.Source
	if !quiet || root == nil || source == nil || source.Status.Artifact == nil {
		return w
	}
	revision := source.Status.Artifact.Revision
	current := root.Status.LastAppliedRevision == revision && strings.HasSuffix(revision, ":"+p.Commit.Base.Commit())
	if current && kube.IsReady(root.Status.Conditions) && kube.IsReady(source.Status.Conditions) {
		w.Applied = revision
	}
	return w
}

// controllers lists Flux's Deployments, except those that the user's patches turn off.
func (p *planner) controllers() (names []string) {
	for _, w := range p.Workloads(p.state, p.Choice) {
		if Replicas(w) > 0 {
			names = append(names, w.Deployment.Name)
		}
	}
	return names
}

// confirmable returns the changed objects, if what Flux makes of them is fully known.
func (p *planner) confirmable() []*unstructured.Unstructured {
	if !p.Rendered || p.Tree.Root.Unknown != "" || !p.appliesItself() || p.Root.Spec.Ignore != nil {
		return nil
	}
	return unwrap(where(p.Objects, func(o *Object) bool {
		// CRDs are slow to read, and fluxstrap has seen the server accept those that it applied itself.
		accepted := p.AppliesDirectly() && o.GetKind() == "CustomResourceDefinition"
		return o.Action != Keep && !accepted && !kube.IsIgnoredByFlux(o.Unstructured)
	}))
}

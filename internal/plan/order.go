package plan

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// writes are the steps that change something, by their place in the safe order. Any of them may be missing.
type writes struct {
	manual, host, dismiss, freeRoom, restart, sync, ready, retire, cleanup []step.Step
	backup, push, secret, suspend, resume, stop, migrate, start, unmark    step.Step
	// nextStage ends a plan after which the run plans again.
	nextStage step.Step
}

// order puts the writes of an install or a rotation in the safe order, with the waits between them.
//
// When fluxstrap applies directly, it pushes first, since Flux must find itself in Git when it starts.
// A running Flux gets the new credential first, and then the commit, which it applies itself.
// The Flux Operator is a prerequisite, and its FluxInstance takes the place of the two sync objects.
func order(r *run, p *Plan, w writes) (steps step.List) {
	if p.Root == nil {
		return nil
	}
	steps.Add(step.Prepare, w.backup)
	steps.Add(step.Manual, w.manual...)
	steps.Add(step.Repository, w.host...)
	if !p.Upgrade.StopsFlux { // a running Flux may apply the new CRDs as soon as they are pushed
		steps.Add(step.Components, w.migrate)
		w.migrate = step.Step{}
	}

	if pin := p.AwaitedPin(&r.state.Install); pin != "" {
		steps.Add(step.Secret, w.secret)
		steps.Add(step.Sync, w.push, step.PointOfNoReturn(), apply(p, theInputs, isInput))
		if !p.Commits() { // the tag may exist by now
			steps.Add(step.Fetch, step.AwaitFetch(step.Watch{Root: p.Root}))
			steps.Add(step.Fetch, step.PlanAgainUnlessFetched(r.state.Install.Root.Status.LastAppliedRevision))
		}
		steps.Add(step.Fetch, step.AwaitRelease(pin))
		return steps
	}

	prerequisites := append([]step.Step{applyFirst(p)}, installEach(p, prereq.Listed, prereq.TheOperator)...)
	adopt := step.AdoptFields(unwrap(kube.Where(p.Changed(), func(o *Object) bool { return o.Leftovers != nil })))
	var byFlux []*Object
	if p.AppliesDirectly() {
		steps.Add(step.Components, w.push, step.PointOfNoReturn())
		steps.Add(step.Components, prerequisites...)
		steps.Add(step.Components, w.dismiss...)
		steps.Add(step.Components, w.suspend, w.stop)
		steps.Add(step.Components, w.freeRoom...)
		steps.Add(step.Components, w.migrate, adopt, w.unmark, applyComponents(p), w.start)
		steps.Add(step.Components, w.restart...)
		steps.Add(step.Secret, w.secret)
		steps.Add(step.Sync, w.sync...)
		if w.nextStage.Do != nil {
			steps.Add(step.Sync, w.nextStage)
			return steps
		}
	} else {
		steps.Add(step.Components, append(prerequisites, adopt)...)
		steps.Add(step.Secret, w.secret)
		if p.Commits() {
			steps.Add(step.Sync, w.push, step.PointOfNoReturn())
		}
		steps.Add(step.Sync, w.freeRoom...)
		// The source is applied too: its old address or credential may keep Flux from seeing the commit.
		steps.Add(step.Sync, apply(p, theInputs, isInput), apply(p, "the source", isSource), removeStrays(p.StraySource()))
		byFlux = kube.Where(p.Changed(), func(o *Object) bool { return !o.isInput && !isSource(o) })
	}

	// The old credential is removed only after a fetch that was requested after the switch.
	// A commit, or a switch to another kind, could lead back to it until Flux has applied everything.
	var retireEarly []step.Step
	if !p.Commits() && !p.Credential.Switches {
		retireEarly, w.retire = w.retire, nil
	}
	quiet := !steps.Writes() && len(retireEarly)+len(w.retire)+len(w.cleanup) == 0
	steps.Add(step.Fetch, step.AwaitFetch(watch(r, p, quiet)), step.PointOfNoReturn())
	steps.Add(step.Fetch, step.IfOtherRevision(step.ConfirmFiles(p.Commit)))
	steps.Add(step.Fetch, retireEarly...)
	// Under lockdown, a kustomize-controller that starts before the root has its ServiceAccount may apply nothing.
	// So the root gets it as soon as the source has the commit, which keeps Flux from undoing that.
	if !p.AppliesDirectly() && rootGetsAccount(r, p) {
		isRoot := func(o *Object) bool { return scan.RefOf(o.Unstructured) == p.Tree.Root.Ref() }
		steps.Add(step.Fetch, apply(p, "the root Kustomization", isRoot))
		byFlux = slices.DeleteFunc(byFlux, isRoot)
	}

	rootExists := kube.Named(r.state.Install.Kustomizations, p.Root.Name) != nil
	request := rootExists && (!p.Commits() || suspends(r, p))
	steps.Add(step.Apply, w.resume, step.AwaitApply(p.Root, request, append(describe(byFlux), prunes(r, p)...)))
	steps.Add(step.Rollout, step.AwaitRollout(controllers(p)))
	steps.Add(step.Rollout, w.ready...)
	confirmObjects := step.ConfirmObjects(confirmable(p), pinOf(p.Source))
	steps.Add(step.Rollout, step.Together(step.ConfirmFiles(p.Commit), confirmObjects))
	steps.Add(step.Cleanup, slices.Concat(w.retire, w.cleanup)...)
	return steps
}

// rootGetsAccount reports whether the running root Kustomization has no ServiceAccount, and the run gives it one.
func rootGetsAccount(r *run, p *Plan) bool {
	live := r.state.Install.Root
	return live != nil && live.Spec.ServiceAccountName == "" && p.Operator == nil && p.Tree != nil &&
		p.Tree.Root.Kustomization.Spec.ServiceAccountName != ""
}

const theInputs = "the Secrets and ConfigMaps"

func isInput(o *Object) bool  { return o.isInput }
func isSource(o *Object) bool { return o.GetKind() == sourcev1.GitRepositoryKind }

func isSync(o *Object) bool { return isSource(o) || o.GetKind() == kustomizev1.KustomizationKind }

// appliesFirst reports whether one of Flux's objects is applied before the prerequisites, which may need it.
func appliesFirst(p *Plan, o *Object) bool {
	return p.InstallsPrerequisites() && (o.isInput || p.AppliesDirectly() && ssautils.IsNamespace(o.Unstructured))
}

func applyFirst(p *Plan) step.Step {
	objects := kube.Where(p.Changed(), func(o *Object) bool { return appliesFirst(p, o) })
	what := theInputs
	if !slices.ContainsFunc(objects, func(o *Object) bool { return !ssautils.IsNamespace(o.Unstructured) }) {
		what = "Flux's namespace"
	}
	return step.ApplyObjects(what, unwrap(objects), describe(objects))
}

func applyComponents(p *Plan) step.Step {
	if p.Operator != nil {
		return apply(p, theInputs, isInput)
	}
	return apply(p, "the CRDs and controllers", func(o *Object) bool { return !isSync(o) })
}

func apply(p *Plan, what string, keep func(*Object) bool) step.Step {
	objects := kube.Where(p.Changed(), func(o *Object) bool { return keep(o) && !appliesFirst(p, o) })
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
func watch(r *run, p *Plan, quiet bool) step.Watch {
	w := step.Watch{Root: p.Root, NewCredential: p.Credential.Why != ""}
	if p.AppliesDirectly() { // a controller that cannot start is then reported during the first wait
		w.Controllers = controllers(p)
	}
	root, source := r.state.Install.Root, r.state.Install.Source
	if !quiet || root == nil || source == nil || source.Status.Artifact == nil {
		return w
	}
	revision := source.Status.Artifact.Revision
	current := root.Status.LastAppliedRevision == revision && strings.HasSuffix(revision, ":"+p.Base.Commit())
	if current && kube.IsReady(root.Status.Conditions) && kube.IsReady(source.Status.Conditions) {
		w.Applied = revision
	}
	return w
}

// confirmable returns the changed objects, if what Flux makes of them is fully known.
func confirmable(p *Plan) []*unstructured.Unstructured {
	if !writesFiles(p) || p.Tree.Root.Unknown != "" || p.Tree.Flux.Beside || p.Root.Spec.Ignore != nil {
		return nil
	}
	return unwrap(kube.Where(p.Objects, func(o *Object) bool {
		// CRDs are slow to read, and fluxstrap has seen the server accept those that it applied itself.
		accepted := p.AppliesDirectly() && o.GetKind() == "CustomResourceDefinition"
		return o.Action != Keep && !accepted && !kube.IsIgnoredByFlux(o.Unstructured)
	}))
}

// controllers lists Flux's Deployments, except those that the user's patches turn off.
func controllers(p *Plan) (names []string) {
	for _, w := range p.Pods.Workloads(p.Choice) {
		if sizing.Replicas(w) > 0 {
			names = append(names, w.Deployment.Name)
		}
	}
	return names
}

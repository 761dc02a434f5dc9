package impact

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/validate"
)

// An update is a manifest that is applied to an object which exists.
type update struct {
	live     *unstructured.Unstructured
	manifest scan.Object
	spec     *spec
	// through lists the HelmReleases and ResourceSets between the spec and the object, outermost first.
	through []object.ObjMetadata
	force   bool
	// happens reports whether every order applies it. Call it only when all candidates have been found.
	happens func() bool
}

func (u update) id() object.ObjMetadata { return object.UnstructuredToObjMetadata(u.live) }

// applier returns the object that applies the manifest.
func (u update) applier() object.ObjMetadata {
	if len(u.through) == 0 {
		return u.spec.owner.id
	}
	return u.through[len(u.through)-1]
}

// cause returns a cause for the updated object itself.
func (u update) cause(kind Cause, detail string, certain bool) *cause {
	return &cause{
		kind: kind, detail: detail, pruner: u.spec, through: u.through, live: u.live,
		possible: always, certain: func(*unstructured.Unstructured) bool { return certain && u.happens() },
	}
}

// updateCauses returns a cause for each object that is deleted because a spec updates it, or updates its owner.
func (p *prediction) updateCauses(ctx context.Context) (causes []*cause) {
	var updates []update
	for _, s := range p.specs {
		happens := func() bool {
			return s.owner.reconciles && slices.Equal(s.owner.finalSpecs(), []*spec{s}) && !p.mayBeDeletedFirst(s.owner)
		}
		// If the cluster has applied this commit already, only a release or a ResourceSet can still be waiting.
		isDone := p.after.Commit != "" && s == s.owner.live && strings.HasSuffix(s.Status.LastAppliedRevision, p.after.Commit)
		for _, manifest := range s.manifests {
			force := s.Spec.Force || isForced(manifest.Unstructured, forceKey)
			hasMembers := manifest.GetKind() == helmReleaseKind.Kind || manifest.GetKind() == resourceSetKind.Kind
			if hasMembers || !isDone && p.mayHaveEffect(manifest, force) {
				updates = append(updates, update{manifest: manifest, spec: s, force: force, happens: happens})
			}
		}
	}
	for _, u := range p.withLiveObjects(ctx, updates) {
		if isUpdated(u.live, u.manifest.Unstructured) {
			u.force = u.force || isForced(u.live, forceKey)
			causes = append(causes, p.effectsOf(ctx, u)...)
		}
	}
	return causes
}

// mayHaveEffect spares a real cluster the reads of objects whose update can delete nothing.
func (p *prediction) mayHaveEffect(manifest scan.Object, force bool) bool {
	kind := manifest.GroupVersionKind().GroupKind()
	switch {
	case force, slices.Contains([]schema.GroupKind{helmReleaseKind, resourceSetKind, statefulSetKind, partKind}, kind):
		return true
	case p.before.imagined == nil:
		return HoldsData(kind, manifest.Unstructured) && kind != namespaceKind && kind != crdKind // it may be marked force
	}
	return p.updates.HasImmutableFields(kind) || kindHoldsData(kind)
}

// withLiveObjects leaves out the updates of objects that do not exist.
func (p *prediction) withLiveObjects(ctx context.Context, updates []update) []update {
	errs := make([]error, len(updates))
	_ = kube.ForEach(updates, func(i int, u update) error {
		id := u.manifest.Ref().ID()
		if release, installed := p.releases[id]; installed || id.GroupKind == helmReleaseKind {
			updates[i].live = release.Unstructured
		} else {
			updates[i].live, errs[i] = p.before.Object(ctx, u.manifest.GroupVersionKind(), id.Namespace, id.Name)
		}
		return nil
	})
	for i, err := range errs {
		if err != nil {
			p.Unknown = append(p.Unknown, Unknown{updates[i].manifest.Ref().ID(), "it could not be read: " + err.Error()})
		}
	}
	return kube.Where(updates, func(u update) bool { return u.live != nil })
}

func (p *prediction) effectsOf(ctx context.Context, u update) []*cause {
	kind := u.id().GroupKind
	if kind == partKind {
		if versionOfPart(u.live) != versionOfPart(u.manifest.Unstructured) {
			p.Unknown = append(p.Unknown, Unknown{u.applier(), u.live.GetName()})
		}
		return nil
	}
	switch rejection := p.rejectionOf(ctx, u); {
	case rejection.Field != "" && u.force:
		return []*cause{u.cause(Recreated, rejection.Field, rejection.Certain)}
	case rejection.Field != "":
		p.rejected[u.applier()] = true
		isKnown := func(r Rejection) bool { return r.Ref() == u.manifest.Ref() }
		if rejection.Certain && p.before.imagined != nil && !slices.ContainsFunc(p.Rejections, isKnown) {
			p.Rejections = append(p.Rejections, Rejection{u.manifest, rejection.Field, u.applier()})
		}
		if rejection.Certain {
			return nil
		}
	}
	switch {
	case slices.Contains(u.through, u.id()): // a chart or a ResourceSet that contains itself
		return nil
	case kind == helmReleaseKind:
		return p.releaseEffects(ctx, u)
	case kind == resourceSetKind:
		return p.resourceSetEffects(ctx, u)
	case kind == statefulSetKind:
		return scaleDownCauses(u)
	case kind == kustomizationKind && u.through != nil && !scan.SameBuild(specIn(u.live), specIn(u.manifest.Unstructured)):
		p.Unknown = append(p.Unknown, Unknown{u.id(), "its spec, which comes from a chart or a ResourceSet"})
	}
	return nil
}

// rejectionOf asks the API server if there is one and the answer can delete the object. Otherwise it goes by the rules.
func (p *prediction) rejectionOf(ctx context.Context, u update) validate.Rejection {
	byRules := p.updates.Judge(scan.Object{Unstructured: u.live}, u.manifest)
	if p.before.imagined != nil {
		changes := !reflect.DeepEqual(u.live.Object["spec"], u.manifest.Object["spec"])
		isCustom := !scan.IsBuiltIn(u.id().GroupKind.Group)
		if u.force && changes && byRules.Field == "" && isCustom && HoldsData(u.id().GroupKind, u.live) {
			p.Unknown = append(p.Unknown,
				Unknown{u.id(), "its spec, which is applied with force, and which a webhook may reject"})
		}
		return byRules
	}
	if u.force && p.before.DryRun != nil && !u.manifest.Encrypted {
		wanted := kube.AsFluxApplies(u.manifest.Unstructured)
		kube.InheritOwnerLabels(wanted, u.live)
		switch _, err := p.before.DryRun(ctx, wanted); {
		case err == nil:
			return validate.Rejection{}
		case ssaerrors.IsImmutableError(err) && !apierrors.IsConflict(err):
			return validate.Rejection{Field: cmp.Or(byRules.Field, "one of its fields"), Certain: true}
		}
	}
	if !byRules.Certain { // a live object has every default
		return validate.Rejection{}
	}
	return byRules
}

// scaleDownCauses returns a cause for each claim whose pod a StatefulSet removes.
func scaleDownCauses(u update) (causes []*cause) {
	if u.manifest.Field("spec.persistentVolumeClaimRetentionPolicy.whenScaled") != "Delete" {
		return nil
	}
	_, setsReplicas, _ := unstructured.NestedFieldNoCopy(u.manifest.Object, "spec", "replicas")
	if !setsReplicas && survivesApply(u.live, "replicas") {
		return nil
	}
	staying := claimsOf(u.manifest.Unstructured)
	for _, name := range claimsOf(u.live) {
		if !slices.Contains(staying, name) {
			id := object.ObjMetadata{GroupKind: claimKind, Namespace: u.live.GetNamespace(), Name: name}
			causes = append(causes, &cause{
				entry: entry{id, "v1"}, kind: ScaledDown, pruner: u.spec, through: append(slices.Clone(u.through), u.id()),
				possible: always, certain: never, // its pod is removed only when the pods before it are ready
			})
		}
	}
	return causes
}

// claimsOf returns the names of the claims that the pods of a StatefulSet use.
func claimsOf(o *unstructured.Unstructured) (names []string) {
	const most = 1000 // pods
	replicas, isSet, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
	if !isSet {
		replicas = 1
	}
	first, _, _ := unstructured.NestedInt64(o.Object, "spec", "ordinals", "start")
	templates, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "volumeClaimTemplates")
	items, _ := templates.([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		template, _, _ := unstructured.NestedString(fields, "metadata", "name")
		for i := range min(replicas, most) {
			names = append(names, fmt.Sprintf("%s-%s-%d", template, o.GetName(), first+i))
		}
	}
	return names
}

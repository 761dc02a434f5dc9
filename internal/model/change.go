package model

import (
	"cmp"
	"context"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Change is what happens in a cluster that moves from one Tree to another.
type Change struct {
	// Base is the commit of the first Tree, and BaseFiles are its files.
	Base           string
	BaseFiles      Files
	Added, Changed int
	Deletions      []Deletion
	// Truncated says that the messages of some commits since Base could not be read.
	Truncated bool
}

// Deletion is an object that Flux will or may delete in a Change.
type Deletion struct {
	impact.Deletion
	// OfFlux says that the cluster stops syncing without it, and Approved that a commit message names it.
	OfFlux, Approved bool
}

// Base is the files of an earlier commit.
type Base struct {
	Files
	Commit string
	// History is called only if something is deleted.
	History func() (History, error)
}

// Compare loads a repository for a cluster that has applied an earlier Tree, and has nothing else.
// It calls load with the Kustomizations of that cluster, for Inputs.Running.
func Compare(
	ctx context.Context, base Base, before *Tree, load func([]*kustomizev1.Kustomization) (*Tree, error),
) (*Tree, *Change, error) {
	cluster := impact.Apply(before.Result)
	after, err := load(cluster.Kustomizations)
	if err != nil {
		return nil, nil, err
	}
	change := &Change{Base: base.Commit, BaseFiles: base.Files}
	old, now := objectsOf(before), objectsOf(after)
	for id, o := range now {
		if was, existed := old[id]; !existed {
			change.Added++
		} else if was.Unstructured != o.Unstructured && !reflect.DeepEqual(was.Object, o.Object) {
			change.Changed++
		}
	}
	deletions := slices.DeleteFunc(impact.Deletions(ctx, cluster, after.Result), func(d impact.Deletion) bool {
		replacement, found := now[identity(d.ID)]
		return found && replacement.GetName() != d.ID.Name && d.Via == nil
	})
	if len(deletions) == 0 {
		return after, change, nil
	}
	history, err := base.History()
	approvals := approvalsIn(history.Messages)
	change.Truncated = history.Truncated
	for _, d := range deletions {
		change.Deletions = append(change.Deletions, Deletion{d, before.needsToSync(d.Object), approvals.cover(d)})
	}
	return after, change, err
}

// hashSuffix matches what kustomize appends to the name of a ConfigMap or Secret that it generates.
var hashSuffix = regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`)

// identity is the same for all versions of an object, also for a generated one whose name follows its content.
func identity(id object.ObjMetadata) object.ObjMetadata {
	if id.GroupKind.Group == "" && (id.GroupKind.Kind == "ConfigMap" || id.GroupKind.Kind == "Secret") {
		id.Name = hashSuffix.ReplaceAllString(id.Name, "-")
	}
	return id
}

func objectsOf(tree *Tree) map[object.ObjMetadata]scan.Object {
	objects := map[object.ObjMetadata]scan.Object{}
	for _, o := range tree.Objects() {
		objects[identity(object.UnstructuredToObjMetadata(o.Unstructured))] = o
	}
	return objects
}

// needsToSync reports whether the cluster stops syncing when an object is deleted.
func (t *Tree) needsToSync(deleted *unstructured.Unstructured) bool {
	o := scan.Object{Unstructured: deleted}
	if release, isRelease := scan.AsRelease(o); isRelease {
		return cmp.Or(release.Chart, release.Source.Name) == operator.InstanceChart
	}
	if operator.IsInstance(deleted) { // the operator uninstalls nothing for one that is suspended
		instance, err := kube.As[operator.Instance](deleted)
		return err != nil || !instance.Suspended()
	}
	root, source := t.Root.Ref(), t.SourceRef()
	kind, _ := o.DefinedKind()
	return o.Ref() == root || o.Ref() == source || o.Ref() == scan.RefTo("Namespace", "", root.Namespace) ||
		o.GetKind() == "Deployment" && o.GetNamespace() == root.Namespace && slices.Contains(flux.Core(), o.GetName()) ||
		strings.HasSuffix(kind.Group, ".fluxcd.io") && (kind.Kind == root.Kind || kind.Kind == source.Kind)
}

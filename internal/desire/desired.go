// Package desire turns options and a State into what the repository and the cluster should have.
//
// It writes nothing, and compares nothing with the live objects. A Desired is a value: to try something else,
// such as a smaller profile, a function changes a copy.
package desire

import (
	"fmt"
	"path"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	fluxsync "github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Desired is what the cluster and the repository will have after a run.
type Desired struct {
	// Notes have the choices that were made, and the obstacles that were met.
	finding.Notes

	Layout     render.Layout
	Installed  Installed
	Components install.Options
	Choice     sizing.Choice
	Setup      render.Setup

	// Base is the head of the branch. Edits are the run's commit on it, and under the Flux Operator only end a Handover.
	Base  *gitrepo.Snapshot
	Edits gitrepo.Edits
	// Tree is what Flux makes of the repository after the commit; nil if that could not be built.
	Tree *model.Tree
	// Source and Root are as built, with the user's patches. They are nil if there are none.
	Source *sourcev1.GitRepository
	Root   *kustomizev1.Kustomization
	// Flux has Flux's own objects. It is empty if the run leaves Flux as it is, or has met an obstacle.
	// Under the Flux Operator, it has only outlines of the controllers.
	Flux []*unstructured.Unstructured

	// Inputs are the Secrets and ConfigMaps that are not in Git. Variables are the environment variables read for them.
	Inputs    []Input
	Variables []string
	// Given is their data after the run, and that of the prerequisites' Secrets and ConfigMaps.
	Given model.Given
	// Prerequisites are installed before Flux, in this order.
	Prerequisites []*prereq.Prerequisite
	Credential    creds.Plan
	// ArtifactErr is why the cluster could not pull a root that is not in Git.
	ArtifactErr error

	// Dropped are the controllers that are removed.
	Dropped []string
	// Reset are the keys of the installed options that an authoritative config returns to their defaults.
	Reset []string
	// Moves says that the cluster follows another repository, branch or path now.
	Moves      bool
	Conversion Conversion
	// Rollback is nil unless the run goes back to an earlier Flux.
	Rollback *Rollback
	// Rekey is nil unless the run replaces the age key.
	Rekey *Rekey
	// Operator is nil unless the Flux Operator runs Flux, or is to run it.
	Operator *Operator

	// sync is the options of gotk-sync.yaml.
	sync fluxsync.Options

	// builds is shared by every Tree that is loaded for this Desired.
	builds *scan.Cache
}

// Installs reports whether there is a Flux to install, or to keep up to date.
func (d *Desired) Installs() bool { return len(d.Flux) > 0 }

// Commits reports whether the run changes a file.
func (d *Desired) Commits() bool { return len(d.Edits) > 0 }

// Pushes also counts the commit of a later stage.
func (d *Desired) Pushes() bool {
	return d.Commits() || d.Operator != nil && d.Operator.Handover != nil
}

// Files returns the repository as it will be after the commit.
func (d *Desired) Files() *gitrepo.Snapshot { return d.Base.With(d.Edits) }

// OtherBranch returns the branch that the built source follows, if it is not the one that was read.
// The cluster will run the files of that branch, so the run must be planned there.
func (d *Desired) OtherBranch(t *state.Target) string {
	if !d.Installs() || t.Branch == "" || render.Pin(d.Source) != "" || !t.Is(d.Source.Spec.URL) {
		return ""
	}
	if branch := render.Branch(d.Source); branch != t.Branch {
		return branch
	}
	return ""
}

// IsFlux picks what must be in the cluster before Flux can apply the rest: its own
// objects, and what the user keeps beside them for its pods. Encrypted objects are left to Flux.
func (d *Desired) IsFlux(o scan.Object) bool {
	switch {
	case o.Encrypted:
		return false
	case o.GetLabels()[render.ProbeLabel] != "": // another run may be about to remove it
		return false
	case o.IsFluxKind():
		isRoot := o.GetKind() == d.Root.Kind && o.GetName() == d.Root.Name
		isSource := o.GetKind() == d.Source.Kind && o.GetName() == d.Source.Name
		return o.GetNamespace() == d.Root.Namespace && (isRoot || isSource)
	case o.GetLabels()[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue:
		return o.GetLabels()[manifestgen.InstanceLabelKey] == d.Layout.Namespace
	}
	forPods := o.GetKind() == "PriorityClass" || o.GetNamespace() == d.Layout.Namespace && o.GetAPIVersion() == "v1"
	return model.Within(o.File, d.Layout.Dir()) && (forPods || path.Base(o.File) == render.ComponentsFile)
}

// FluxAmong returns Flux's own objects of a build, in the form in which they are compared and applied.
func FluxAmong(d *Desired, built []scan.Object) (objects []*unstructured.Unstructured) {
	for _, o := range kube.Where(built, d.IsFlux) {
		objects = append(objects, kube.AsDesired(o.Unstructured))
	}
	return objects
}

// PodsOf returns the controllers of a Desired, with the room for them. Objects are Flux's own.
func PodsOf(d *Desired, s *state.State, objects []*unstructured.Unstructured) sizing.Pods {
	c := &s.Cluster
	pods := sizing.Pods{
		Choice: d.Choice, Objects: objects, Dropped: d.Dropped, Earlier: prereq.NewObjects(d.Prerequisites),
		BringsNetwork: slices.ContainsFunc(d.Prerequisites, (*prereq.Prerequisite).MayBringNetwork),
		Running:       s.Install.Pods, Priorities: c.Priorities.Value, Runtimes: c.Runtimes.Value,
	}
	if c.Capacity.Err == nil {
		pods.Room = c.Capacity.Value
	}
	deployments, _ := kube.OfKind(objects, "Deployment")
	for _, wanted := range deployments {
		if live := render.Find(c.Parts.Value, wanted.GetKind(), wanted.GetName()); kube.HasPodsOf(live, wanted) {
			pods.Unchanged = append(pods.Unchanged, wanted.GetName())
		}
	}
	return pods
}

// ImagesOf lists the images of the prerequisites' pods, and then Flux's. It fails if the list would not be complete.
func ImagesOf(d *Desired, pods sizing.Pods) (images []sizing.Image, err error) {
	for _, q := range d.Prerequisites {
		if q.Err != nil {
			return nil, fmt.Errorf("the images of %s are not known: %w", q.Subject, q.Err)
		}
		for _, name := range q.Images {
			if !slices.Contains(images, sizing.Image{Name: name}) {
				images = append(images, sizing.Image{Name: name})
			}
		}
	}
	return append(images, pods.Images(d.Components.Registry)...), nil
}

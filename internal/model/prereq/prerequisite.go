package prereq

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Role says what a prerequisite is for.
type Role int

// The roles. The user lists only the first. The other two bring up a Flux that a FluxInstance describes.
const (
	Listed Role = iota
	TheOperator
	TheInstance
)

// Prerequisite is something that is installed before Flux, with what the cluster has of it.
type Prerequisite struct {
	config.Prerequisite
	Role Role
	// Subject names it in messages, and File is where the user changes it.
	Subject, File string
	// Err is why its content is not known.
	Err error
	// InPlace says why the run does nothing for a HelmRelease. It is empty if there is work.
	InPlace string

	// Objects are those that fluxstrap applies: a folder's objects, a chart's CRDs, and the namespaces for them.
	Objects []Object
	// Release is what Helm then installs, or nil. Unfinished says that an earlier install of it did not end.
	Release    *chart.Rendered
	Unfinished bool
	// Contents are the objects of the release, followed by its hooks.
	Contents []Object

	// ChartSource is the GitRepository that has its chart, or nil.
	ChartSource *kube.Source
	// Built is what a folder builds to.
	Built []scan.Object
	// Secrets are the values that it took from Secrets, and Images those of its pods.
	Secrets []secret.Value
	Images  []string
}

// Object is an object of a prerequisite.
type Object struct {
	*unstructured.Unstructured
	// Live is the cluster's copy, or nil.
	Live *unstructured.Unstructured
	// Writable is false if the object is not fluxstrap's to write, or could not be read.
	Writable bool
}

const installedAlready = "it is installed already"

// ErrNoHelmRelease says that a prerequisite names a HelmRelease that no Kustomization builds.
var ErrNoHelmRelease = errors.New("no Kustomization of this cluster builds it")

// ChartError is the failure to fetch or to render a chart.
type ChartError struct{ error }

// Unwrap returns the cause.
func (e ChartError) Unwrap() error { return e.error }

// Find returns a Prerequisite for each entry of a config, as far as the files describe it. Folder builds a folder.
func Find(wanted []config.Prerequisite, tree Tree, folder func(dir string) ([]scan.Object, error)) []*Prerequisite {
	var found []*Prerequisite
	for _, w := range wanted {
		q := &Prerequisite{Prerequisite: w, Subject: "HelmRelease " + w.Release()}
		switch {
		case w.Path != "":
			q.Subject, q.File = "folder "+w.Path, w.Path
			q.Built, q.Err = folder(w.Path)
		case tree.HelmRelease(w.Release()) == nil:
			q.Err = ErrNoHelmRelease
		}
		if w.CRDsOf != "" {
			q.Subject = "the CRDs of " + q.Subject
		}
		found = append(found, q)
	}
	return found
}

// NewObjects returns the objects of the prerequisites that the cluster does not have yet.
func NewObjects(prerequisites []*Prerequisite) (objects []*unstructured.Unstructured) {
	for _, q := range prerequisites {
		for _, o := range slices.Concat(q.Objects, q.Contents) {
			if o.Writable && o.Live == nil {
				objects = append(objects, o.Unstructured)
			}
		}
	}
	return objects
}

// MayBringNetwork reports whether a prerequisite may be a network plugin.
// Such a plugin has a pod on the host's network.
func (q *Prerequisite) MayBringNetwork() bool {
	onHostNetwork := func(o Object) bool {
		on, _, _ := unstructured.NestedBool(o.Object, "spec", "template", "spec", "hostNetwork")
		return on
	}
	// A node becomes Ready a few seconds after its plugin, so one that an earlier run installed counts too.
	unseen := q.Err != nil || q.InPlace == installedAlready
	return q.Role == Listed && (unseen || slices.ContainsFunc(slices.Concat(q.Objects, q.Contents), onHostNetwork))
}

// MayApply reports whether an object is fluxstrap's to write. It is while it is missing, and while fluxstrap has
// applied it and Flux has never synced.
func MayApply(live *unstructured.Unstructured, synced bool) bool {
	if live == nil {
		return true
	}
	ours := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == kube.ApplyManager }
	return !synced && live.GetLabels()[flux.OwnerNameLabel] == "" && slices.ContainsFunc(live.GetManagedFields(), ours)
}

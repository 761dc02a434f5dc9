package e2e

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// These helpers are shared by the stories which check that a run loses nothing.

// String returns the object's name in the form that findings use, such as ConfigMap/default/shop.
func (r ref) String() string {
	if r.namespace == "" {
		return r.kind + "/" + r.name
	}
	return r.kind + "/" + r.namespace + "/" + r.name
}

func (w *world) uidsOf(objects ...ref) map[ref]string {
	w.Helper()
	uids := map[ref]string{}
	for _, object := range objects {
		uids[object] = w.uid(object)
	}
	return uids
}

// expectIntact checks that no object was deleted, is being deleted, or was created again.
func (w *world) expectIntact(uids map[ref]string) {
	w.Helper()
	for object, uid := range uids {
		live := w.get(object)
		w.expect(live != nil && live.GetDeletionTimestamp() == nil, "%s not to be deleted", object)
		w.expect(string(live.GetUID()) == uid, "%s to keep its UID", object)
	}
}

func (w *world) awaitObjects(objects ...ref) {
	w.Helper()
	for _, object := range objects {
		w.await(object.String()+" to exist", func() bool { return w.get(object) != nil })
	}
}

// reconcileNow requests a reconciliation of each object, and waits until all have ended, with or without an error.
func (w *world) reconcileNow(objects ...ref) {
	w.Helper()
	token := time.Now().Format(time.RFC3339Nano)
	for _, object := range objects {
		w.patch(object, fmt.Sprintf(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, token))
	}
	for _, object := range objects {
		w.await(object.String()+" to be reconciled", func() bool {
			return w.field(object, "status.lastHandledReconcileAt") == token
		})
	}
}

// patchAs sends a merge patch under the name of a field manager.
func (w *world) patchAs(manager string, object ref, merge string) {
	w.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(merge))
	w.check(w.cluster.Client.Patch(w.Context(), object.object(), patch, client.FieldOwner(manager)))
}

func (w *world) rootIsSuspended() bool {
	w.Helper()
	return w.field(kustomization(fluxNS), "spec.suspend") == "true"
}

// commitOn commits to a branch. A new branch starts from the default branch.
func (w *world) commitOn(branch string, content files, remove ...string) {
	w.Helper()
	must(w.repo.Commit(w.Context(), branch, githost.Change{Files: content, Delete: remove}))(w)
}

// tryAndRevert is like try. If the step changed any file in Git, it then restores the files and lets Flux apply them.
func (w *world) tryAndRevert(name string, do func(w *world)) {
	w.Helper()
	before := w.files()
	w.try(name, do)
	after := w.files()
	if maps.Equal(before, after) {
		return
	}
	generation := w.field(source(fluxNS), "metadata.generation")
	w.commit(before, slices.Collect(maps.Keys(after))...)
	w.sync()
	if w.field(source(fluxNS), "metadata.generation") != generation {
		// The source may now contain other files, but a Kustomization applies them only with a new revision.
		w.commit(nil)
		w.sync()
	}
}

// findingsText returns the summary, the details and the fix of every finding with this status and ID.
func (r *result) findingsText(status, id string) string {
	text := ""
	for _, finding := range r.Findings {
		if finding.Status == status && finding.ID == id {
			text += fmt.Sprintln(finding.Summary, finding.Details, finding.Fix)
		}
	}
	return text
}

// lacks checks that the run has no finding with this status and ID.
func (r *result) lacks(status, id string) {
	r.Helper()
	r.want(r.findingsText(status, id) == "", "no finding %s with the status %s", id, status)
}

package impact_test

import (
	"fmt"
	"path"
	"slices"
)

// edit makes a few random changes to the tree's files.
func (t *tree) edit() {
	edits := []func(){
		t.removeObject, t.removeObject, t.removeNamespaceOrCRD, t.removeKustomization, t.removeKustomization,
		t.moveObject, t.renameKustomization, t.changeSpec, t.changeSpec, t.changePath, t.changeMark,
		t.breakBuild, t.ignoreFile, t.addManualObjectToGit,
		t.removeMember, t.removeOwner, t.retarget, t.changeClass, t.scaleDown, t.takeMemberOut,
		t.removeOneCopy, t.removeLateMarked,
	}
	for range 2 + t.random.IntN(5) {
		pick(t, edits)()
	}
}

func (t *tree) note(format string, args ...any) {
	t.history = append(t.history, fmt.Sprintf(format, args...))
}

// inGit returns a random item that has a file and is of one of the kinds, or of any if none is given.
// It returns nil if there is none.
func (t *tree) inGit(kinds ...string) *item {
	return pick(t, t.where(func(i *item) bool {
		return slices.Contains(t.folders, i.folder) && (len(kinds) == 0 || slices.Contains(kinds, i.kind))
	}))
}

func (t *tree) remove(removed *item) {
	if removed != nil {
		t.note("remove %s", removed)
		t.items = t.where(func(i *item) bool { return i != removed })
	}
}

func (t *tree) removeFolder(folder string) {
	t.note("remove the folder %s", folder)
	t.folders = slices.DeleteFunc(t.folders, func(other string) bool { return other == folder })
}

func (t *tree) removeOneFrom(folder string) {
	t.remove(pick(t, t.where(func(i *item) bool { return i.folder == folder })))
}

func (t *tree) removeObject() { t.remove(t.inGit()) }

func (t *tree) removeNamespaceOrCRD() { t.remove(t.inGit(kindNamespace, kindCRD)) }

func (t *tree) removeKustomization() {
	k := t.inGit(kindKustomization)
	t.remove(k)
	switch {
	case k == nil || k == t.root:
	case t.chance(40):
		t.removeFolder(k.path)
	case t.chance(50):
		t.removeOneFrom(k.path)
	}
}

func (t *tree) moveObject() {
	moved := t.inGit()
	if moved != nil {
		moved.folder = pick(t, t.folders)
		t.note("move %s to %s", moved, moved.folder)
	}
}

func (t *tree) renameKustomization() {
	k := t.inGit(kindKustomization)
	if k != nil && k != t.root {
		name := t.newName()
		t.note("rename %s to %s", k, name)
		k.name = name
	}
}

// changeSpec changes a Kustomization and its files in one commit, which is a race.
func (t *tree) changeSpec() {
	k := t.inGit(kindKustomization)
	switch {
	case k == nil:
		return
	case t.chance(50):
		k.prune = !k.prune
	case t.chance(50): //nolint:gocritic // Each call draws a new random number.
		k.suspend = true
	default:
		k.deletionPolicy = t.anyDeletionPolicy()
	}
	t.note("change the spec of %s", k)
	t.removeOneFrom(k.path)
}

func (t *tree) changePath() {
	k := t.inGit(kindKustomization)
	if k == nil || k == t.root {
		return
	}
	old := k.path
	k.path = t.newName()
	t.folders = append(t.folders, k.path)
	t.note("change the path of %s to %s", k, k.path)
	for _, i := range t.items {
		if i.folder == old && t.chance(70) {
			i.folder = k.path
		}
	}
	if t.chance(50) {
		t.removeFolder(old)
	}
}

func (t *tree) changeMark() {
	marked := t.inGit()
	switch {
	case marked == nil:
		return
	case marked.annotation == "":
		marked.annotation = pruneDisabled
	default:
		marked.annotation = ""
	}
	t.note("change the annotation of %s", marked)
}

func (t *tree) breakBuild() {
	folder := pick(t, t.folders)
	t.note("break the folder %s", folder)
	t.otherFiles[path.Join(folder, "broken.yaml")] = "not: [valid\n"
	t.removeOneFrom(folder)
}

func (t *tree) ignoreFile() {
	ignored := t.inGit()
	if ignored != nil {
		t.note("ignore the file of %s", ignored)
		t.otherFiles[".sourceignore"] += ignored.file() + "\n"
	}
}

func (t *tree) addManualObjectToGit() {
	added := pick(t, t.where(func(i *item) bool { return i.folder == "" && i != t.root }))
	if added != nil && added.ownerReference == nil {
		added.folder = pick(t, t.folders)
		t.note("add %s to %s", added, added.folder)
	}
}

func (t *tree) anyMember() *item {
	return pick(t, t.where(func(i *item) bool { return i.folder == inOwner }))
}

func (t *tree) removeMember() { t.remove(t.anyMember()) }

func (t *tree) removeOwner() { t.remove(t.inGit(kindRelease, kindSet, kindStatefulSet)) }

// takeMemberOut moves an object from a chart or a ResourceSet to a Kustomization.
func (t *tree) takeMemberOut() {
	if member := t.anyMember(); member != nil && len(t.folders) > 0 {
		member.folder = pick(t, t.folders)
		t.note("move %s from %s to %s", member, member.owner, member.folder)
	}
}

func (t *tree) retarget() {
	release := t.inGit(kindRelease)
	switch {
	case release == nil:
		return
	case t.chance(35):
		release.chart = "fork"
	default:
		release.target = pick(t, []string{"releaseName: " + t.newName(), "storageNamespace: kube-public"})
	}
	t.note("give %s the chart %s and %q", release, release.chart, release.target)
}

// changeClass changes a field that the API server lets nobody change.
func (t *tree) changeClass() {
	changed := pick(t, t.where(func(i *item) bool {
		return i.folder != "" && (i.kind == kindClaim || i.kind == kindStatefulSet)
	}))
	if changed == nil {
		return
	}
	changed.class = "fast"
	switch {
	case t.chance(50):
	case changed.folder == inOwner:
		changed.annotation = "fluxcd.controlplane.io/force: enabled"
	default:
		changed.annotation = "kustomize.toolkit.fluxcd.io/force: enabled"
	}
	t.note("change the storage class of %s", changed)
}

func (t *tree) scaleDown() {
	if set := t.inGit(kindStatefulSet); set != nil {
		set.replicas = 1
		t.note("scale %s down", set)
	}
}

func (t *tree) removeOneCopy() {
	shared := pick(t, t.where(func(i *item) bool { return i.secondFolder != "" }))
	if shared == nil {
		return
	}
	if t.chance(50) {
		shared.folder, shared.annotation = shared.secondFolder, ""
	}
	shared.secondFolder = ""
	t.note("keep only the copy of %s in %s", shared, shared.folder)
}

const lateMark = "kustomize.toolkit.fluxcd.io/reconcile: disabled"

// markLate gives an object that exists a mark with which Flux no longer applies it.
func (t *tree) markLate() {
	if marked := t.inGit("ConfigMap", kindClaim); marked != nil && t.chance(30) {
		marked.annotation = lateMark
		t.note("mark %s after Flux has applied it", marked)
	}
}

func (t *tree) removeLateMarked() {
	t.remove(pick(t, t.where(func(i *item) bool { return i.annotation == lateMark })))
}

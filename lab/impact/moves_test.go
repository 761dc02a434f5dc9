package impact_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// Each Kustomization of a move reads one of these sources. They fetch the change one after the other,
// so the seed decides which Kustomization reconciles first. Those with the same source really race.
func orderedSources() []string { return []string{"first", "second", "third"} }

const orderedSource = `---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: %s, namespace: flux-system, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}
spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}}
`

func TestAPatchMakesEveryMoveSafe(t *testing.T) { inBatches(t, 10, 100, moveSafely) }

func moveSafely(t *testing.T, seeds []int) {
	var trees []*tree
	for _, seed := range seeds {
		trees = append(trees, newTreeWithData(seed))
	}
	w := startWorld(t, trees, filesOf(trees))
	var sources string
	for _, name := range orderedSources() {
		sources += fmt.Sprintf(orderedSource, name, w.repo.HTTPSURL())
	}
	for _, tree := range trees {
		tree.otherFiles[path.Join(tree.root.path, "sources.yaml")] = sources
	}
	w.commit(filesOf(trees))
	w.apply(sources)
	w.applyTrees()
	before := w.objects()

	protected, rebased, patches := commitFiles{}, commitFiles{}, 0
	for _, tree := range trees {
		base := commitFiles(tree.files())
		tree.move()
		patch := w.protect(tree, base)
		tree.note("the patch:\n%s", patch)
		patched := base
		if patch != "" {
			patched, patches = gitApply(t, base, patch), patches+1
		}
		maps.Copy(protected, patched)
		// Where both edit a file, the rebase keeps only the change. That is the worst way to resolve a conflict.
		for name, content := range tree.files() {
			rebased[name] = content
			if content == base[name] {
				rebased[name] = patched[name]
			}
		}
	}
	w.push(protected)
	w.commit(rebased)
	for _, name := range orderedSources() {
		w.fetch(named(w.sources(), name))
		w.settle()
	}

	after, kept := uidsIn(w.objects()), 0
	for _, tree := range trees {
		for _, o := range before[tree.name] {
			switch {
			case o.GetKind() != kindClaim && o.GetKind() != kindNamespace:
			case after[o.GetUID()]:
				kept++
			default:
				t.Errorf("%s %s was deleted:\n%s", o.GetKind(), o.GetName(), strings.Join(tree.history, "\n"))
			}
		}
	}
	t.Logf("%d moves needed %d patches, and kept %d claims and Namespaces", len(trees), patches, kept)
	if patches == 0 {
		t.Error("the run proves nothing: no move needed a patch")
	}
}

// protect returns the patch that check --protect writes for a tree's change.
func (w *world) protect(tree *tree, base commitFiles) string {
	ctx := w.t.Context()
	root := model.Root{
		Kustomization: named(w.kustomizations(), tree.root.name), Source: named(w.sources(), tree.source),
		File: "root.yaml", Version: flux.DefaultVersion,
	}
	noMessages := func() (model.History, error) { return model.History{}, nil }
	clone := preflight.Clone{
		Files: commitFiles(tree.files()), Base: &model.Base{Files: base, History: noMessages},
		Charts: chart.NewPreviewer(&chart.Cache{}), Cache: &scan.Cache{},
	}
	targets := []preflight.Target{{Root: root, Before: &root, Config: &config.Config{}}}
	patch, explanation, err := preflight.Protect(ctx, targets, clone, "protect.patch")
	check(w.t, err)
	if explanation.Status != finding.Pass {
		w.t.Errorf("%v\n%s", explanation, strings.Join(tree.history, "\n"))
	}
	return patch
}

func gitApply(t *testing.T, files commitFiles, patch string) commitFiles {
	dir, patched := t.TempDir(), commitFiles{}
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	git := exec.CommandContext(t.Context(), "git", "apply")
	git.Dir, git.Stdin = dir, strings.NewReader(patch)
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("git apply: %v: %s\n%s", err, out, patch)
	}
	for name := range files {
		content, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		patched[name] = string(content)
	}
	return patched
}

// newTreeWithData returns a tree in which every Kustomization prunes, and has claims.
func newTreeWithData(seed int) *tree {
	t := &tree{random: rand.New(rand.NewPCG(uint64(seed), 2)), name: fmt.Sprintf("t%03d", seed), otherFiles: map[string]string{}}
	t.source = pick(t, orderedSources())
	t.root = t.addPruning("")
	t.root.source = ""
	for range 2 + t.random.IntN(2) {
		k := t.addPruning(pick(t, t.folders))
		if t.chance(50) {
			t.add(kindNamespace, "", k.path)
		}
		for range 1 + t.random.IntN(3) {
			t.add(kindClaim, t.anyNamespace(), k.path)
		}
		if t.chance(50) {
			t.addOwner(kindRelease, t.anyNamespace(), k.path)
		}
	}
	return t
}

func (t *tree) addPruning(folder string) *item {
	k := t.add(kindKustomization, "default", folder)
	k.path, k.prune, k.source, k.annotation = k.name, true, pick(t, orderedSources()), ""
	k.deletionPolicy = pick(t, []string{"", "", "", "Delete"})
	t.folders = append(t.folders, k.path)
	return k
}

// move makes one or two changes that are not meant to delete anything.
func (t *tree) move() {
	moves := []func(){t.renameKustomization, t.split, t.merge, t.moveToOtherNamespace, t.moveData, t.moveData, t.retarget}
	for range 1 + t.random.IntN(2) {
		pick(t, moves)()
	}
}

func (t *tree) split() {
	k := t.inGit(kindKustomization)
	second := t.addPruning(k.folder)
	t.note("split %s off %s", second, k)
	for _, i := range t.items {
		if i.folder == k.path && t.chance(60) {
			i.folder = second.path
		}
	}
	if t.chance(50) {
		t.renameKustomization()
	}
}

// merge gives the objects of a Kustomization to its parent.
func (t *tree) merge() {
	k := t.inGit(kindKustomization)
	t.note("merge %s into %s", k, k.folder)
	for _, i := range t.items {
		if i.folder == k.path {
			i.folder = k.folder
		}
	}
	t.remove(k)
	if t.chance(50) {
		t.removeFolder(k.path)
	}
}

func (t *tree) moveToOtherNamespace() {
	k := t.inGit(kindKustomization)
	k.namespace = "kube-public"
	t.note("move %s to another namespace", k)
}

func (t *tree) moveData() {
	moved := t.inGit(kindClaim, kindNamespace, kindRelease)
	moved.folder = pick(t, t.ofKind(kindKustomization)).path
	t.note("move %s to %s", moved, moved.folder)
}

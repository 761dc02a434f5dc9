// Package impact_test compares impact's predictions with what the real kustomize-controller, helm-controller,
// garbage collector and Flux Operator delete, on seeded random trees.
package impact_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
)

type counts struct {
	certain, may, mayAndDeleted, survivors int
	// confirmed counts the predicted deletions that happened.
	confirmed map[impact.Cause]int
}

// inBatches runs a test on few seeds, or on many with LAB_LONG. Each batch has a cluster of its own.
func inBatches(t *testing.T, few, many int, test func(t *testing.T, seeds []int)) {
	const batch = 50
	if os.Getenv("LAB_LONG") == "" {
		many = few
	}
	for first := 0; first < many; first += batch {
		var seeds []int
		for seed := first; seed < min(first+batch, many); seed++ {
			seeds = append(seeds, seed)
		}
		t.Run(fmt.Sprint("from-", first), func(t *testing.T) { test(t, seeds) })
	}
}

func TestImpactAgreesWithTheControllers(t *testing.T) { inBatches(t, 16, 300, compareWithControllers) }

func compareWithControllers(t *testing.T, seeds []int) {
	var trees []*tree
	for _, seed := range seeds {
		trees = append(trees, newTree(seed))
	}
	w := startWorld(t, trees, filesOf(trees))
	w.addSources()
	w.applyTrees()
	for _, tree := range trees {
		tree.markLate()
	}
	w.push(filesOf(trees))
	w.changeLiveObjects()
	before, bases := w.objects(), map[*tree]commitFiles{}

	for _, tree := range trees {
		bases[tree] = tree.files()
		tree.note("the files before the commit:\n%s", printFiles(bases[tree]))
		tree.edit()
	}
	withCluster, fromFiles := w.predict(bases)
	w.push(filesOf(trees))
	after := w.objects()

	for name, predictions := range map[string]map[*tree][]impact.Deletion{"install": withCluster, "check": fromFiles} {
		total := counts{confirmed: map[impact.Cause]int{}}
		for tree, predicted := range predictions {
			if problems := total.compare(predicted, before[tree.name], after[tree.name]); len(problems) > 0 {
				t.Errorf("%s, tree %s:\n%s\n\n%s\n\nthe files after the commit:\n%s", name, tree.name,
					strings.Join(problems, "\n"), strings.Join(tree.history, "\n"), printFiles(tree.files()))
			}
		}
		t.Logf("%s, %d trees: %d certain deletions, %d possible ones of which %d happened, %d survivors; by cause: %v",
			name, len(predictions), total.certain, total.may, total.mayAndDeleted, total.survivors, total.confirmed)
		if total.certain == 0 || total.survivors == 0 {
			t.Errorf("the run proves nothing for %s: it needs a certain deletion and a survivor", name)
		}
	}
}

// applyTrees lets Flux apply every tree, and then creates the objects that are not in Git.
func (w *world) applyTrees() {
	w.fetch(w.sources()...)
	for _, tree := range w.trees {
		for _, k := range tree.ofKind(kindKustomization) {
			if k == tree.root || k.folder == "" {
				w.apply(tree.manifest(k))
			}
		}
	}
	w.settle()
	objects := w.objects()
	for _, k := range w.kustomizations() {
		if !isReady(k) {
			w.t.Fatalf("Kustomization %s is not ready before the commit: %v", k.Name, k.Status.Conditions)
		}
	}
	for _, tree := range w.trees {
		for _, i := range tree.items {
			if i.folder == "" && i.kind != kindKustomization {
				w.apply(strings.Replace(tree.manifest(i), "metadata: {", "metadata: {"+referenceTo(i.ownerReference, objects[tree.name]), 1))
			}
		}
	}
}

// referenceTo returns the field ownerReferences for an owner, which may be nil.
func referenceTo(owner *item, live []*unstructured.Unstructured) string {
	if owner == nil {
		return ""
	}
	o := named(live, owner.name)
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}], ",
		o.GetAPIVersion(), o.GetKind(), o.GetName(), o.GetUID())
}

// changeLiveObjects suspends and marks some objects, as people do. Flux reverts only the changes of kubectl.
func (w *world) changeLiveObjects() {
	const annotate = `{"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/%s}}}`
	marks := []string{`prune": "disabled"`, `reconcile": "disabled"`, `ssa": "Ignore"`}
	objects := w.objects()
	for _, tree := range w.trees {
		for _, i := range tree.items {
			manager := pick(tree, []string{"flux", "kubectl-patch"})
			var patch string
			switch {
			case tree.allInGit:
				continue
			case i.owner != nil && i.owner.kind == kindRelease && tree.chance(25):
				patch = `{"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}`
			case i.kind == kindKustomization && tree.chance(8):
				patch = `{"spec": {"suspend": true}}`
			case tree.chance(6):
				patch = fmt.Sprintf(annotate, pick(tree, marks))
			default:
				continue
			}
			tree.note("%s patches %s with %s", manager, i, patch)
			w.patch(named(objects[tree.name], i.name), manager, patch)
		}
	}
	w.settle()
}

// predict predicts each tree's change as install does, and those that are all in Git also as check does.
func (w *world) predict(bases map[*tree]commitFiles) (withCluster, fromFiles map[*tree][]impact.Deletion) {
	ctx, all, sources, objects := w.t.Context(), w.kustomizations(), w.sources(), w.objects()
	withCluster, fromFiles = map[*tree][]impact.Deletion{}, map[*tree][]impact.Deletion{}
	for _, tree := range w.trees {
		live := kube.Where(all, func(k *kustomizev1.Kustomization) bool { return treeOf(k) == tree.name })
		root := model.Root{Kustomization: named(live, tree.root.name), Source: named(sources, tree.source)}
		load := func(files commitFiles, running []*kustomizev1.Kustomization) impact.State {
			built, err := model.Load(ctx, files, root, model.Inputs{Running: running, SameRepo: func(string) bool { return true }})
			check(w.t, err)
			built, err = built.WithCharts(ctx, chart.NewPreviewer(&chart.Cache{}))
			check(w.t, err)
			return built.State()
		}
		cluster := impact.Before{
			Cluster: reader{w.client}, DryRun: w.client.DryRun, Kustomizations: live,
			Releases: impact.ReleasesAmong(objects[tree.name]),
		}
		withCluster[tree] = impact.Predict(ctx, cluster, load(tree.files(), live)).Deletions
		if tree.allInGit {
			cluster = impact.Apply(load(bases[tree], nil))
			fromFiles[tree] = impact.Predict(ctx, cluster, load(tree.files(), cluster.Kustomizations)).Deletions
		}
	}
	return withCluster, fromFiles
}

// compare counts one tree's objects, and describes each wrong prediction. An object that was deleted and
// created again has a new UID, so it counts as deleted.
func (c *counts) compare(predicted []impact.Deletion, before, after []*unstructured.Unstructured) (problems []string) {
	byID := map[object.ObjMetadata]impact.Deletion{}
	for _, d := range predicted {
		if d.Unread != nil {
			problems = append(problems, fmt.Sprintf("%s could not be read: %v", d.ID, d.Unread))
		}
		if !d.Stays() {
			byID[d.ID] = d
		}
	}
	for _, o := range before {
		deleted := !slices.ContainsFunc(after, func(now *unstructured.Unstructured) bool { return now.GetUID() == o.GetUID() })
		d, listed := byID[object.UnstructuredToObjMetadata(o)]
		switch {
		case d.Certain && !deleted:
			problems = append(problems, "survived, although "+d.Explain())
		case !listed && deleted:
			problems = append(problems, o.GetKind()+" "+o.GetName()+" was deleted, but that was not predicted")
		case d.Certain:
			c.certain++
		case !listed:
			c.survivors++
		case deleted:
			c.may++
			c.mayAndDeleted++
		default:
			c.may++
		}
		if listed && deleted {
			c.confirmed[d.Cause]++
		}
	}
	return problems
}

var treeName = regexp.MustCompile(`\bt\d{3,}\b`)

// treeOf returns the name of the tree that an object belongs to, or "".
func treeOf(object client.Object) string {
	return treeName.FindString(object.GetNamespace() + "/" + object.GetName())
}

func named[T client.Object](objects []T, name string) T {
	return objects[slices.IndexFunc(objects, func(object T) bool { return object.GetName() == name })]
}

// commitFiles is the content of a commit, by path.
type commitFiles map[string]string

func (f commitFiles) Paths() []string { return slices.Sorted(maps.Keys(f)) }
func (f commitFiles) Open(name string) (io.ReadCloser, error) {
	content, err := f.Read(name)
	return io.NopCloser(bytes.NewReader(content)), err
}

func (f commitFiles) Read(name string) ([]byte, error) { return []byte(f[name]), nil }
func (f commitFiles) Submodules() []string             { return nil }

func printFiles(files commitFiles) string {
	var text strings.Builder
	for _, name := range files.Paths() {
		fmt.Fprintf(&text, "  %s: %s\n", name, strings.Join(strings.Fields(files[name]), " "))
	}
	return text.String()
}

// Package impact_test compares impact's predictions with what the real kustomize-controller deletes,
// on seeded random trees of Kustomizations.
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
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

type counts struct{ certain, may, mayAndDeleted, survivors int }

func TestImpactAgreesWithKustomizeController(t *testing.T) {
	count := 16
	if os.Getenv("LAB_LONG") != "" {
		count = 200
	}
	var trees []*tree
	for seed := range count {
		trees = append(trees, newTree(seed))
	}
	start := time.Now()
	w := startWorld(t, trees)
	w.applyTrees()
	w.changeLiveObjects()
	before := w.objects()
	t.Logf("Flux applied the trees after %s", time.Since(start).Round(time.Second))

	for _, tree := range trees {
		tree.note("the files before the commit:\n%s", printFiles(tree.files()))
		tree.edit()
	}
	predictions := w.predict()
	t.Logf("the predictions were made after %s", time.Since(start).Round(time.Second))
	w.commit()
	w.fetch()
	w.settle()
	after := w.objects()

	var total counts
	for _, tree := range trees {
		problems := total.compare(predictions[tree], before[tree.name], after[tree.name])
		if len(problems) > 0 {
			t.Errorf("tree %s:\n%s\n\n%s\n\nthe files after the commit:\n%s", tree.name,
				strings.Join(problems, "\n"), strings.Join(tree.history, "\n"), printFiles(tree.files()))
		}
	}
	t.Logf("%d trees: %d certain deletions, %d possible deletions of which %d happened, %d survivors",
		len(trees), total.certain, total.may, total.mayAndDeleted, total.survivors)
	if total.certain == 0 || total.survivors == 0 {
		t.Error("the run proves nothing: it needs a certain deletion and a survivor")
	}
}

// applyTrees lets Flux apply every tree, and then creates the objects that are not in Git.
func (w *world) applyTrees() {
	w.fetch()
	for _, tree := range w.trees {
		for _, k := range tree.ofKind(kindKustomization) {
			if k == tree.root || k.folder == "" {
				w.apply(tree.manifest(k))
			}
		}
	}
	w.settle()
	for _, k := range w.kustomizations() {
		if !isReady(k) {
			w.t.Fatalf("Kustomization %s is not ready before the commit: %v", k.Name, k.Status.Conditions)
		}
	}
	for _, tree := range w.trees {
		for _, i := range tree.items {
			if i.folder == "" && i.kind != kindKustomization {
				w.apply(tree.manifest(i))
			}
		}
	}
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

func (w *world) predict() map[*tree][]impact.Deletion {
	all, sources := w.kustomizations(), w.sources()
	predictions := map[*tree][]impact.Deletion{}
	for _, tree := range w.trees {
		live := slices.DeleteFunc(slices.Clone(all), func(k *kustomizev1.Kustomization) bool {
			return treeOf(k) != tree.name
		})
		options := scan.Options{Root: named(live, tree.root.name), Source: named(sources, tree.source), Live: live}
		after, err := scan.Run(w.t.Context(), commitFiles(tree.files()), options)
		check(w.t, err)
		predictions[tree] = impact.Deletions(w.t.Context(), impact.Before{Cluster: reader{w.client}, Kustomizations: live}, after)
	}
	return predictions
}

// compare counts one tree's objects, and describes each wrong prediction. An object that was deleted and
// created again has a new UID, so it counts as deleted.
func (c *counts) compare(predicted []impact.Deletion, before, after []*unstructured.Unstructured) []string {
	var problems []string
	unchecked := map[types.UID]impact.Deletion{}
	for _, d := range predicted {
		if d.Unread != nil {
			problems = append(problems, fmt.Sprintf("%s could not be read: %v", d.ID, d.Unread))
			continue
		}
		unchecked[d.Object.GetUID()] = d
	}
	for _, object := range before {
		uid := object.GetUID()
		deleted := !slices.ContainsFunc(after, func(o *unstructured.Unstructured) bool { return o.GetUID() == uid })
		d, listed := unchecked[uid]
		delete(unchecked, uid)
		switch {
		case d.Certain && !deleted:
			problems = append(problems, fmt.Sprintf("%s survived a certain deletion via %v", d.ID, d.Via))
		case !listed && deleted:
			name := object.GetKind() + " " + object.GetName()
			problems = append(problems, name+" was deleted, but that was not predicted")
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
	}
	for _, d := range unchecked {
		problems = append(problems, fmt.Sprintf("%s was predicted, but is not an object of this tree", d.ID))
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

// Package startup_test compares the deadlocks that check reports with what the real controllers do on an empty
// cluster, for seeded random trees.
package startup_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/lab"
	labcluster "github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func TestCheckAgreesWithTheControllers(t *testing.T) {
	count, long := 6, os.Getenv("LAB_LONG") != ""
	if long {
		count = 100
	}
	w := startWorld(t, count)
	deadlocks := map[*tree]finding.List{}
	for _, tree := range w.trees {
		if found := w.check(tree); len(found) > 0 {
			deadlocks[tree] = found
		}
		w.apply(tree.sourceManifest(tree.source) + tree.manifest(tree.units[0]))
	}
	if len(deadlocks) == 0 || len(deadlocks) == count {
		t.Fatal("the run proves nothing: it needs trees with and without a deadlock")
	}

	// A slow machine must not look like a deadlock. So the trees that should converge get much time, and the
	// others are tried again until that has changed nothing for two rounds. A long run also lets each health
	// check time out.
	start, quiet, previous := time.Now(), 0, ""
	late := func(tree *tree) bool { return deadlocks[tree] == nil && !w.converged(tree) }
	for quiet < 2 || slices.ContainsFunc(w.trees, late) && time.Since(start) < 5*time.Minute {
		w.retry(long && !slices.ContainsFunc(w.trees, late))
		quiet++
		if state := w.state(); state != previous {
			quiet, previous = 0, state
		}
	}
	for _, tree := range w.trees {
		if w.converged(tree) == (deadlocks[tree] != nil) {
			t.Errorf("tree %s: converged is %t, and check found %v\n%s\n%s%v", tree.name, w.converged(tree),
				deadlocks[tree], w.describe(tree), tree.manifest(tree.units[0]), tree.files)
		}
	}
	t.Logf("%d trees, of which check calls %d deadlocked, in %s", count, len(deadlocks), time.Since(start).Round(time.Second))
}

type files map[string]string

func (f files) Paths() []string      { return slices.Sorted(maps.Keys(f)) }
func (f files) Submodules() []string { return nil }

func (f files) Open(name string) (io.ReadCloser, error) {
	content, err := f.Read(name)
	return io.NopCloser(bytes.NewReader(content)), err
}

func (f files) Read(name string) ([]byte, error) {
	if content, found := f[name]; found {
		return []byte(content), nil
	}
	return nil, fs.ErrNotExist
}

// A world is one cluster with Flux, and one repository that contains all trees.
type world struct {
	*testing.T
	trees   []*tree
	cluster *labcluster.Cluster
	client  *cluster.Client
	// objects are the Kustomizations and HelmReleases, as they were last read.
	objects []*unstructured.Unstructured
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) apply(manifests string) { w.must(w.cluster.Apply(w.Context(), manifests)) }

func startWorld(t *testing.T, count int) *world {
	w := &world{T: t}
	l, err := lab.Start(t.Context(), os.Stderr)
	w.must(err)
	t.Cleanup(l.Close)
	w.cluster, err = l.NewCluster(t.Context(), labcluster.Options{HelmController: true})
	w.must(err)
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig = &w.cluster.Kubeconfig
	w.client, err = cluster.Connect(cluster.Access{Flags: flags, QPS: -1})
	w.must(err)

	components := "--components=source-controller,kustomize-controller,helm-controller"
	export, err := exec.CommandContext(t.Context(), l.Tools.Flux, "install", "--export", components).Output()
	w.must(err)
	// A health check keeps a worker busy, and the test asks for each retry itself. The flags replace two that
	// the lab does not use.
	tuning := strings.NewReplacer("--enable-leader-election", "--concurrent=150", "--log-encoding=json", "--requeue-dependency=1h")
	w.apply(tuning.Replace(string(export)))

	host, err := l.NewHost()
	w.must(err)
	repo, err := host.CreateRepo(t.Context(), githost.RepoOptions{Name: "fleet", Public: true})
	w.must(err)
	all := files{}
	for seed := range count {
		w.trees = append(w.trees, newTree(seed, repo.HTTPSURL()))
		maps.Copy(all, w.trees[seed].files)
	}
	_, err = repo.Commit(t.Context(), "main", githost.Change{Files: all})
	w.must(err)
	authority, err := os.ReadFile(host.CAFile)
	w.must(err)
	w.apply(manifest("v1", "Secret", "flux-system", "git", fmt.Sprintf("stringData: {ca.crt: %q}", authority)))
	return w
}

// check returns the deadlocks and cycles of a tree. A source that only its own artifact contains is one too,
// although check cannot see that source and calls it missing. A tree may have no other fault.
func (w *world) check(tree *tree) finding.List {
	objects, err := ssautils.ReadObjects(strings.NewReader(tree.sourceManifest(tree.source) + tree.manifest(tree.units[0])))
	w.must(err)
	root := model.Root{
		Source:        kube.AllAs[kube.Source](objects, "GitRepository")[0],
		Kustomization: kube.AllAs[kustomizev1.Kustomization](objects, "Kustomization")[0],
	}
	target := preflight.Target{Root: root, Config: &config.Config{}}
	report, err := preflight.Check(w.Context(), target, preflight.Clone{Files: tree.files})
	w.must(err)
	for _, f := range report.Findings {
		isDeadlock := f.ID == finding.StartDeadlock || f.ID == finding.BuildCycle ||
			f.ID == finding.BuildReference && strings.HasPrefix(f.Summary, "GitRepository")
		if f.Status == finding.Fail && !isDeadlock {
			w.Fatalf("tree %s: %v\n%v", tree.name, f, tree.files)
		}
	}
	return report.Findings.Failures()
}

func (w *world) read() {
	w.objects = nil
	for _, kind := range []string{"Kustomization", "HelmRelease"} {
		selection := cluster.Selection{Resource: cluster.FluxResource(kind)}
		items, err := cluster.List[unstructured.Unstructured](w.Context(), w.client, selection)
		w.must(err)
		w.objects = append(w.objects, items...)
	}
}

func condition(o *unstructured.Unstructured, kind string) (isTrue bool, message string) {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, c := range conditions {
		if fields, _ := c.(map[string]any); fields["type"] == kind {
			return fields["status"] == "True", fmt.Sprint(fields["message"])
		}
	}
	return false, ""
}

func isReady(o *unstructured.Unstructured) bool {
	ready, _ := condition(o, "Ready")
	return ready
}

func checksHealth(o *unstructured.Unstructured) bool {
	_, step := condition(o, "Reconciling")
	_, result := condition(o, "Ready")
	return strings.HasPrefix(step, "Running health checks") && result == "Reconciliation in progress"
}

// retry asks all that is not ready to try again, and waits until it has.
func (w *world) retry(awaitHealthChecks bool) {
	token := rand.Text()
	request := fmt.Appendf(nil, `{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": %q}}}`, token)
	w.read()
	for _, o := range w.objects {
		if !isReady(o) && (awaitHealthChecks || !checksHealth(o)) {
			w.must(w.client.Patch(w.Context(), o, client.RawPatch(types.MergePatchType, request)))
		}
	}
	busy := func(o *unstructured.Unstructured) bool {
		handled, _, _ := unstructured.NestedString(o.Object, "status", "lastHandledReconcileAt")
		asked := o.GetAnnotations()["reconcile.fluxcd.io/requestedAt"] == token
		return asked && handled != token && !isReady(o) && (awaitHealthChecks || !checksHealth(o))
	}
	interval := time.Second + time.Duration(len(w.trees))*20*time.Millisecond
	w.must(wait.PollUntilContextTimeout(w.Context(), interval, 5*time.Minute, false, func(context.Context) (bool, error) {
		w.read()
		return !slices.ContainsFunc(w.objects, busy), nil
	}))
}

// state changes whenever an object appears, applies its objects or becomes ready.
func (w *world) state() string {
	var state strings.Builder
	for _, o := range w.objects {
		_, applied, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "inventory")
		fmt.Fprintln(&state, o.GetName(), applied, isReady(o))
	}
	return state.String()
}

func (w *world) converged(tree *tree) bool {
	ready := 0
	for _, o := range w.objects {
		if strings.HasPrefix(o.GetName(), tree.name) && isReady(o) {
			ready++
		}
	}
	return ready == len(tree.units)+tree.releases
}

func (w *world) describe(tree *tree) string {
	var text strings.Builder
	for _, o := range w.objects {
		if _, message := condition(o, "Ready"); strings.HasPrefix(o.GetName(), tree.name) {
			fmt.Fprintln(&text, o.GetKind(), o.GetName(), message)
		}
	}
	return text.String()
}

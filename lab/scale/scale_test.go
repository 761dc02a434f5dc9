//go:build linux

// Package scale_test measures fluxstrap preflight on the largest cluster that Kubernetes supports.
// It needs Linux, whose /proc gives the peak memory.
package scale_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/release"
)

const largest = 5000 // nodes

// A shape is how full the nodes are, and what preflight must say of that.
type shape struct {
	name  string
	spare int64 // millicores on each node
	says  func(nodes int) []string
}

// BenchmarkPreflight reports the peak memory (the goal is under 200 MiB), the time over that of
// only listing the nodes and pods (at most 1.5), and over that on a tenth of them (at most 12).
func BenchmarkPreflight(b *testing.B) {
	r := newRig(b)
	pods := func(nodes int) *listing {
		return newListing(b, "PodList", nodes*podsPerNode, func(i int) message { return newPod(i, nodes) })
	}
	many, few := pods(largest), pods(largest/10)
	b.Logf("a pod takes %d bytes", many.offsets[many.count()]/int64(many.count()))
	for _, s := range []shape{
		{"roomy", 1000, func(int) []string { return []string{"room for"} }},
		// The refusal names 5 nodes and 8 pods, and counts the rest: so placement saw every one.
		{"full", 0, func(nodes int) []string {
			return []string{"capacity.eviction", fmt.Sprintf("and %d more", nodes-5), fmt.Sprintf("and %d more", nodes*podsPerNode-8)}
		}},
	} {
		b.Run(s.name, func(b *testing.B) {
			with := func(pods *listing) stub {
				return stub{newListing(b, "NodeList", pods.count()/podsPerNode, func(i int) message { return newNode(i, s.spare) }), pods}
			}
			r.measure(b, s, with(many), with(few))
		})
	}
}

type rig struct {
	cluster         *cluster.Cluster
	binary, archive string
}

func newRig(b *testing.B) rig {
	b.Helper()
	binary := filepath.Join(b.TempDir(), "fluxstrap")
	build := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "./cmd/fluxstrap")
	build.Dir, build.Stderr = filepath.Join("..", ".."), os.Stderr
	check(b, build.Run())
	l, err := lab.Start(b.Context(), os.Stderr)
	check(b, err)
	b.Cleanup(l.Close)
	c, err := l.NewCluster(b.Context(), cluster.Options{NoNodes: true})
	check(b, err)
	return rig{c, binary, l.Releases[release.Default].Path}
}

func (r rig) measure(b *testing.B, s shape, large, small stub) {
	b.Helper()
	var listed, onLarge, onSmall time.Duration
	var peak float64
	for b.Loop() {
		listed += r.list(b, large)
		took, memory := r.preflight(b, s, large)
		onLarge, peak = onLarge+took, max(peak, memory)
		took, _ = r.preflight(b, s, small)
		onSmall += took
	}
	b.ReportMetric(float64(onLarge)/float64(b.N), "ns/op")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(float64(onLarge)/float64(listed), "x-listing")
	b.ReportMetric(float64(onLarge)/float64(onSmall), "x-tenth")
}

// list returns how long client-go takes to page through the nodes and the pods, side by side.
func (r rig) list(b *testing.B, s stub) time.Duration {
	b.Helper()
	r.cluster.Intercept(s.before)
	config, err := clientcmd.BuildConfigFromFlags("", r.cluster.Kubeconfig)
	check(b, err)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	clients, err := kubernetes.NewForConfig(config)
	check(b, err)
	start := time.Now()
	var group errgroup.Group
	group.Go(func() error { return drain(b.Context(), clients.CoreV1().Nodes().List) })
	group.Go(func() error { return drain(b.Context(), clients.CoreV1().Pods("").List) })
	check(b, group.Wait())
	return time.Since(start)
}

func drain[L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(runtime.Object) error { return nil })
}

func (r rig) preflight(b *testing.B, shape shape, s stub) (took time.Duration, peakMiB float64) {
	b.Helper()
	r.cluster.Intercept(s.before)
	s.nodes.served.Store(0)
	s.pods.served.Store(0)
	cmd := exec.CommandContext(b.Context(), r.binary, "preflight", "--profile", "full", "--version", release.Default, "--manifests", r.archive)
	var out strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.TempDir(), &out, &out
	cmd.Env = []string{"HOME=" + b.TempDir(), "KUBECONFIG=" + r.cluster.Kubeconfig}
	start := time.Now()
	check(b, cmd.Start())
	peakMiB, err := waitForPeak(cmd)
	took = time.Since(start)

	for _, want := range shape.says(s.nodes.count()) {
		if !strings.Contains(out.String(), want) {
			b.Fatalf("preflight did not say %q (%v):\n%s", want, err, &out)
		}
	}
	for _, l := range []*listing{s.nodes, s.pods} {
		if got := l.served.Load(); got != int64(l.count()) {
			b.Fatalf("preflight read %d items of a %s of %d", got, l.kind, l.count())
		}
	}
	return took, peakMiB
}

// waitForPeak waits for cmd, and samples the kernel's high-water mark of its memory.
// The rusage would not do: Linux carries the parent's mark over into it.
func waitForPeak(cmd *exec.Cmd) (peakMiB float64, err error) {
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case err := <-ended:
			return peakMiB, err
		case <-tick:
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // It goes with the process.
			_, mark, _ := strings.Cut(string(status), "VmHWM:")
			var kiB float64
			if _, err := fmt.Sscan(mark, &kiB); err == nil {
				peakMiB = kiB / 1024
			}
		}
	}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

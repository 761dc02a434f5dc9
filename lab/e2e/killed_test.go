package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

func atWrite(nth int) func(int, traffic.Request) bool {
	return func(n int, _ traffic.Request) bool { return n == nth }
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i+1)
	}
	return numbers
}

// finished wants what any run, however it was cut short before, must end with.
func (w *world) finished(keys int) {
	w.Helper()
	w.expect(len(w.keys()) == keys, "%d keys, but saw %v", keys, w.keys())
	w.expect(w.field(secret(fluxNS), "metadata.annotations") == "", "no unfinished switch on the Secret")
	w.tidy()
	w.syncs()
}

// A first install makes 36 writes: the Lease, the key, the push, 22 objects, the Secret, the sync objects, and the probe.
func TestAFirstInstallKilledAtAnyWrite(t *testing.T) {
	t.Parallel()
	const beyondTheLast = 37
	for _, nth := range scaled([]int{12}, upTo(beyondTheLast)) {
		t.Run(fmt.Sprint(nth), func(t *testing.T) {
			w := newWorld(t)
			killed := w.signalAt(w.command(binary, w.target("install", "--profile", "minimal")...), os.Kill, atWrite(nth))
			killed.want(nth < beyondTheLast || killed.code == 0, "the matrix to reach past the last write")
			w.expireLeases()
			w.minimal().ok()
			w.finished(1)
		})
	}
}

// eachWrite kills a command after one write after another, until it gets through. After each kill, next must finish the job.
func (w *world) eachWrite(stride int, args func() []string, next func(w *world, args []string)) {
	for nth, killed := 2, true; killed; nth += stride {
		w.step(fmt.Sprint(nth), func(w *world) {
			args := args()
			killed = w.signalAt(w.command(binary, args...), os.Kill, atWrite(nth)).code != 0
			w.expireLeases()
			next(w, args)
		})
	}
}

func TestAChangeKilledAtAnyWrite(t *testing.T) {
	onlyInLongRun(t, "it runs three commands once for each of their writes")
	w := newWorld(t).installed()
	app := w.uid(workload("app"))
	w.step("rotate", func(w *world) {
		w.eachWrite(1, func() []string { return []string{"rotate", "--verify=false"} }, func(w *world, _ []string) {
			w.run("install", "--verify=false").ok()
			w.finished(1)
		})
	})
	w.step("between key and token", func(w *world) {
		keys := 1
		w.eachWrite(1, func() []string {
			keys = 1 - keys
			return []string{"install", "--verify=false", "--auth", []string{"token", "deploy-key"}[keys]}
		}, func(w *world, args []string) {
			w.run(args...).ok()
			w.finished(keys)
		})
	})
	w.step("uninstall", func(w *world) {
		w.eachWrite(2, func() []string {
			w.installed("--auth", "deploy-key")
			return w.target("uninstall", "--yes")
		}, func(w *world, args []string) {
			w.run(args...).ok()
			w.expect(len(w.keys()) == 0 && len(w.pods(fluxNS)) == 0 && w.uid(workload("app")) == app, "no key, no Flux, and the same workload")
		})
	})
}

func TestAnInterruptSaysWhereThingsStand(t *testing.T) {
	w := newWorld(t)
	install := w.target("install", "--profile", "minimal")
	w.signalAt(w.command(binary, install...), os.Interrupt, func(_ int, write traffic.Request) bool { return strings.HasSuffix(write.Path, "/keys") }).
		exits(130).says("Interrupted", "removed deploy key")
	w.expect(len(w.keys()) == 0, "the key to be taken back")

	w.signalAt(w.command(binary, install...), os.Interrupt, func(_ int, write traffic.Request) bool { return strings.Contains(write.Path, "/deployments/") }).
		exits(130).says("Interrupted after", "pushed", "Run the same command again")
	r := w.minimal("--verify=false").ok()
	r.want(!strings.Contains(r.stderr, "another run"), "the Lease to have been released")
	w.finished(1)
}

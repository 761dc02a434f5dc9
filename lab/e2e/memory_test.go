package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// peakMiB runs a command, and samples the kernel's high-water mark of its memory until the command ends.
func (w *world) peakMiB(program string, args ...string) (r *result, peak float64) {
	w.Helper()
	r = w.exec(w.command(program, args...), func(process *os.Process) {
		for ; ; time.Sleep(5 * time.Millisecond) {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
			_, mark, _ := strings.Cut(string(status), "VmHWM:") // a process that has ended has none
			var kiB float64
			if _, err := fmt.Sscan(mark, &kiB); err != nil {
				return
			}
			peak = kiB / 1024
		}
	})
	return r, peak
}

// BenchmarkMemory reports the peak memory of runs beside large files. LAB_BINARY measures another fluxstrap.
func BenchmarkMemory(b *testing.B) {
	program := cmp.Or(os.Getenv("LAB_BINARY"), binary)
	w := startWorld(b, cluster.Options{}).withFiles(nil)
	measure := func(name string, args ...string) {
		b.Run(name, func(b *testing.B) {
			var highest, code float64
			for b.Loop() {
				r, peak := w.peakMiB(program, args...)
				highest, code = max(highest, peak), float64(r.code)
			}
			b.ReportMetric(highest, "peak-MiB")
			b.ReportMetric(code, "exit-code")
		})
	}
	dryRun := w.target("install", "--dry-run")
	measure("dry run", dryRun...)

	noise := make([]byte, 100_000_000)
	must(rand.NewChaCha8([32]byte{}).Read(noise))(b)
	w.commit(files{"assets/video.bin": string(noise)})
	measure("dry run beside a binary of 100 MB", dryRun...)

	check := func(name, file, content string) {
		w.write(name+"/cluster/app.yaml", configMap("app"))
		w.write(name+"/"+file, content)
		measure("check "+name, "check", name, "--path", "cluster")
	}
	list := func(length int) string { return manifest(widget(), "spec: ["+strings.Repeat("1,", length)+"]") }
	check("beside 100 MB of YAML", "data/dump.yaml", strings.Repeat("- a line\n", 100_000_000/9))
	check("a list of a million", "cluster/list.yaml", list(1_000_000))
	check("a list of ten million", "cluster/list.yaml", list(10_000_000))
}

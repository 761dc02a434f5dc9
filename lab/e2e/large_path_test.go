package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// manyManifests returns ConfigMaps under the cluster's path, each in its own file, a hundred to a folder.
func manyManifests(count int) files {
	all := files{}
	for i := range count {
		all[fmt.Sprintf("%s/team-%d/app-%d.yaml", path, i/100, i)] = configMap(fmt.Sprint("app-", i))
	}
	return all
}

// BenchmarkLargePath times the checks of a first install with 2,000 manifests under the path,
// and one `flux build` of the same files. LAB_MANIFESTS sets another number.
func BenchmarkLargePath(b *testing.B) {
	count := 2000
	if text := os.Getenv("LAB_MANIFESTS"); text != "" {
		count = must(strconv.Atoi(text))(b)
	}
	manifests := manyManifests(count)
	w := startWorld(b, cluster.Options{}).withFiles(manifests)
	cpu := func(cmd *exec.Cmd) float64 {
		return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	}
	var used float64
	for b.Loop() {
		cmd := w.command(binary, w.target("install", "--dry-run")...)
		w.exec(cmd, nil).ok()
		used += cpu(cmd)
	}
	b.ReportMetric(used/float64(b.N), "cpu-s/op")

	for name, content := range manifests {
		w.write(strings.ReplaceAll(name, path, "tree"), content)
	}
	build := w.command(shared.Tools.Flux, "build", "kustomization", "all", "--dry-run", "--path", "tree",
		"--kustomization-file", w.write("all.yaml", child("all", "tree")), "--timeout", "1h")
	start := time.Now()
	w.exec(build, nil).ok()
	b.ReportMetric(time.Since(start).Seconds(), "flux-build-s")
	b.ReportMetric(cpu(build), "flux-build-cpu-s")
}

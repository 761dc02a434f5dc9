package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// BenchmarkRefusal times a whole run that is refused for lack of room. The release is not cached.
func BenchmarkRefusal(b *testing.B) {
	w := startWorld(b, cluster.Options{Nodes: []cluster.Node{cluster.SmallBusyNode()}})
	for b.Loop() {
		w.with("XDG_CACHE_HOME="+b.TempDir()).install("--profile", "full").refused("capacity.fit")
	}
}

// BenchmarkNamingACause times from a pod's first failure, in the middle of a wait, to the line that names it.
func BenchmarkNamingACause(b *testing.B) {
	w := startWorld(b, cluster.Options{}).installed()
	var total time.Duration
	for b.Loop() {
		var broken time.Time
		w.check(w.cluster.Freeze("kustomize-controller"))
		w.onProgress = func(line string) {
			if strings.Contains(line, "waiting for Flux to apply") {
				broken = time.Now()
				w.cluster.ScriptPods("source-controller", cluster.ImagePullTimeout())
			} else if strings.Contains(line, "cannot pull") {
				total += time.Since(broken)
				w.cluster.UnscriptPods("source-controller")
				w.check(w.cluster.Thaw("kustomize-controller"))
			}
		}
		w.run("verify", "--probe", "passive").ok().says("cannot pull")
		w.onProgress = nil
		w.run("verify", "--probe", "passive").ok()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total.Seconds()/float64(b.N), "s-to-name")
}

// BenchmarkControllers measures what the two real controllers use for one fetch and apply of Flux itself. It is the floor of --size small.
func BenchmarkControllers(b *testing.B) {
	w := startWorld(b, cluster.Options{})
	// GOGC as in a pod, in place of the lab's.
	w.configured("profile: minimal\ncontrollers: {source-controller: {env: {GOGC: 100}}, kustomize-controller: {env: {GOGC: 100}}}").ok()
	programs := map[string]string{"source": shared.Tools.SourceController, "kustomize": shared.Tools.KustomizeController}
	before := map[string]float64{}
	for name, program := range programs {
		before[name], _ = w.usage(program)
	}
	for b.Loop() {
		w.syncs()
	}
	b.ReportMetric(0, "ns/op")
	for name, program := range programs {
		cpu, memory := w.usage(program)
		b.ReportMetric((cpu-before[name])/float64(b.N), name+"-cpu-s/commit")
		b.ReportMetric(memory, name+"-MiB")
	}
}

// usage returns the CPU seconds that a program has used, and its anonymous memory in MiB. It reads Linux's /proc.
func (w *world) usage(program string) (cpu, memory float64) {
	for _, link := range must(filepath.Glob("/proc/[0-9]*/exe"))(w) {
		if target, _ := os.Readlink(link); target != program {
			continue
		}
		read := func(name string) string { return string(must(os.ReadFile(filepath.Join(filepath.Dir(link), name)))(w)) }
		number := func(text string) float64 { return must(strconv.ParseFloat(text, 64))(w) }
		stat := strings.Fields(read("stat"))
		return (number(stat[13]) + number(stat[14])) / 100, number(regexp.MustCompile(`RssAnon:\s+(\d+)`).FindStringSubmatch(read("status"))[1]) / 1024
	}
	w.Fatalf("%s is not running", program)
	return 0, 0
}

// BenchmarkDoctor times doctor on Kustomizations with ten running pods each. The requests must not grow with them.
func BenchmarkDoctor(b *testing.B) {
	w := startWorld(b, cluster.Options{Nodes: make([]cluster.Node, 30)}).installed()
	for _, count := range []int{30, 300} {
		all := files{}
		for i := range count {
			name := fmt.Sprint("app", i)
			all[path+"/"+name+".yaml"] = strings.Replace(child(name, name), "10m", "24h", 1)
			all[name+"/app.yaml"] = strings.NewReplacer("namespace: $", "namespace: default", "$", name, "spec: {selector", "spec: {replicas: 10, selector").
				Replace(pods("Deployment", "", ""))
		}
		w.commit(all)
		w.sync()
		for ready := 0; ready < 10*count; time.Sleep(5 * time.Second) {
			var list appsv1.DeploymentList
			w.check(w.cluster.Client.List(w.Context(), &list, client.InNamespace("default")))
			ready = 0
			for _, d := range list.Items {
				ready += int(d.Status.ReadyReplicas)
			}
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				w.text("doctor").ok().says("Flux is healthy.")
			}
			b.ReportMetric(float64(len(w.cluster.Requests())), "requests/op") // each run starts a new record
		})
	}
}

package render

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// The requests of --size small, which are a floor. They come from BenchmarkControllers in lab/e2e,
// whose results are in docs/performance.md. The busier controller, kustomize, takes under half a CPU
// second per commit, so 25m covers three commits a minute. Each uses under 30 MiB of its own beside
// the pages of its program; a request below that use would make it the first pod that a node evicts.
const (
	SmallMilliCPU  = 25
	SmallMemoryMiB = 64
)

// LargeMemoryGiB is the memory limit of --size large.
const LargeMemoryGiB = 2

func smallPatch(file string) Entry {
	entry := Patch(file)
	entry.target = "target:\n  kind: Deployment\n  labelSelector: " + kube.PartOfFlux
	return entry
}

func (s Setup) size() part {
	p := part{name: "size"}
	switch s.Size {
	case config.Small:
		requests := config.Resources{CPU: fmt.Sprint(SmallMilliCPU, "m"), Memory: fmt.Sprint(SmallMemoryMiB, "Mi")}
		p.from.Size, p.patches = s.Size, []config.Patch{containerPatch(controllers(), "resources: {requests: %s}", requests)}
	case config.Large: // the values of Flux's guide to vertical scaling
		busy := controllers(flux.Source, flux.Kustomize, flux.Helm)
		p.from.Size, p.patches = s.Size, []config.Patch{
			containerPatch(busy, "resources: {limits: %s}", config.Resources{CPU: "2", Memory: fmt.Sprint(LargeMemoryGiB, "Gi")}),
			args(controllers(flux.Source, flux.Helm), "--concurrent=10"),
			args(controllers(flux.Kustomize), "--concurrent=20"),
			args(busy, "--requeue-dependency=5s"),
			podPatch(controllers(flux.Kustomize), "{spec: {volumes: [{name: temp, emptyDir: {medium: Memory}}]}}"),
			args(controllers(flux.Source), "--helm-cache-max-size=10", "--helm-cache-ttl=60m", "--helm-cache-purge-interval=5m"),
		}
	}
	return p
}

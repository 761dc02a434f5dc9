package render

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// The requests of --size small.
const (
	SmallMilliCPU  = 25
	SmallMemoryMiB = 64
)

// Size returns the size that Git describes.
func (l Layout) Size(files *gitrepo.Snapshot) config.Size {
	if files.Has(l.File(SizeFile)) && Patch(SizeFile).In(files.Content(Kustomization(files, l.Dir()))) {
		return config.Small
	}
	return config.DefaultSize
}

// SetSize writes or removes the patch of a size. It selects by label, so it
// still builds after the flux CLI has added or dropped a controller.
func (f *Folder) SetSize(size config.Size) {
	entry := Patch(SizeFile)
	if size != config.Small {
		f.Remove(entry)
		return
	}
	entry.target = "target:\n  kind: Deployment\n  labelSelector: " + cluster.PartOfFlux
	f.Write(entry, fmt.Appendf(nil, `# Written by fluxstrap for --size small. Remove it with --size default.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-controller
spec:
  template:
    spec:
      containers:
        - name: manager
          resources:
            requests:
              cpu: %dm
              memory: %dMi
`, SmallMilliCPU, SmallMemoryMiB))
}

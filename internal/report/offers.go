package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

const abilities = `minimal   Git, OCI and bucket sources, applied with kustomize; no HelmReleases, alerts or webhooks
standard  adds HelmReleases, alerts and webhooks; no image updates
full      adds image scanning, and commits that update image tags

small     requests 25m of CPU a controller, and may be slower on a busy node
large     requests the same as default, with limits of 2 CPU and 2Gi, and more work at once`

// Profiles shows the offers side by side. Needs is nil if no repository was read.
func (p *Printer) Profiles(offers []plan.Offer, needs *sizing.Needs) {
	p.result.Profiles = offers
	rows := [][]string{{"PROFILE", "SIZE", "PODS", "CPU", "MEMORY", "OF FREE CPU", "OF FREE MEMORY", "FITS", "LACKS"}}
	for _, o := range offers {
		row := []string{string(o.Profile), string(o.Size), fmt.Sprint(o.Pods), fmt.Sprintf("%dm", o.MilliCPU), fmt.Sprintf("%dMi", o.MemoryBytes>>20)}
		room := []string{"?", "?", "?"}
		if r := o.Room; r != nil {
			room = []string{fmt.Sprintf("%d%%", r.CPUPercent), fmt.Sprintf("%d%%", r.MemoryPercent), r.Verdict}
		}
		rows = append(rows, append(append(row, room...), cmp.Or(flux.Short(o.Lacks), "-")))
	}
	p.print("", columns(rows), "", abilities)

	switch {
	case needs == nil:
		p.Conclude("No repository was read, so what it needs is not known.")
	case needs.Partial:
		p.Conclude("The repository needs %s, and perhaps more: part of it could not be built.", flux.Short(needs.Components))
	default:
		p.Conclude("The repository needs %s.", flux.Short(needs.Components))
	}
}

// Images lists images a line each, for a script. With a mirror, a line is the source and the destination.
func (p *Printer) Images(images []plan.Image) {
	for _, image := range images {
		image.Name, image.Upstream = clean(image.Name), clean(image.Upstream)
		p.result.Images = append(p.result.Images, image)
		p.print(strings.TrimSpace(image.Upstream + " " + image.Name))
	}
}

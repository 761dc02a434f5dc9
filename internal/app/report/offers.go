package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// choices explains the profiles and sizes.
func choices() [][]string {
	return [][]string{
		{"minimal", "Git, OCI and bucket sources, and Kustomizations."},
		{"standard", "Adds HelmReleases, alerts and webhooks."},
		{"full", "Adds image scanning, and commits that update image tags."},
		{"small", "Each controller requests 25m of CPU. It may be slower on a busy node."},
		{"large", "The default requests, with limits of 2 CPU and 2Gi, and more concurrency."},
	}
}

// Profiles shows the offers side by side. Needs is nil if no repository was read.
func (p *Printer) Profiles(offers []sizing.Offer, needs *sizing.Needs) {
	p.result.Profiles = offers
	rows := [][]string{{"PROFILE", "SIZE", "PODS", "CPU", "MEMORY", "FITS", "MISSING"}}
	for _, o := range offers {
		cpu, memory, fits := fmt.Sprintf("%dm", o.MilliCPU), fmt.Sprintf("%dMi", o.MemoryBytes>>20), "?"
		if r := o.Room; r != nil {
			cpu += fmt.Sprintf(" (%d%%)", r.CPUPercent)
			memory += fmt.Sprintf(" (%d%%)", r.MemoryPercent)
			fits = r.Verdict
		}
		missing := cmp.Or(flux.Short(o.Lacks), "-")
		rows = append(rows, []string{string(o.Profile), string(o.Size), fmt.Sprint(o.Pods), cpu, memory, fits, missing})
	}
	p.print("", columns(rows), "", "CPU and MEMORY are requests, with their share of what is free in the cluster. "+
		"MISSING lists controllers that the repository needs.", "", columns(choices()))

	switch {
	case needs == nil:
		p.Conclude("No repository was read, so the controllers that it needs are not known.")
	case needs.Partial:
		p.Conclude("The repository needs these controllers: %s. It may need more, "+
			"because part of it could not be built.", flux.Short(needs.Components))
	default:
		p.Conclude("The repository needs these controllers: %s.", flux.Short(needs.Components))
	}
}

// Images lists images a line each, for a script. With a mirror, a line is the source and the destination.
func (p *Printer) Images(images []sizing.Image) {
	for _, image := range images {
		image.Name, image.Upstream = clean(image.Name), clean(image.Upstream)
		p.result.Images = append(p.result.Images, image)
		p.printVerbatim(strings.TrimSpace(image.Upstream + " " + image.Name))
	}
}

package sizing

import (
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
)

// Offer is one profile at one size, as it would sit on this cluster and serve this repository.
type Offer struct {
	Profile     config.Profile `json:"profile"`
	Size        config.Size    `json:"size"`
	Pods        int64          `json:"pods"`
	MilliCPU    int64          `json:"milliCPU"`
	MemoryBytes int64          `json:"memoryBytes"`
	// Room is nil if the cluster could not be read.
	Room *Room `json:"room,omitempty"`
	// Lacks are the controllers that the repository needs and the profile does not have.
	Lacks []string `json:"lacks,omitempty"`
}

// Room says how an offer fits. The percentages are of what is free on the nodes that are open to it.
type Room struct {
	Verdict       string `json:"verdict"`
	CPUPercent    int64  `json:"cpuPercent"`
	MemoryPercent int64  `json:"memoryPercent"`
}

// Offers derives every profile and size from the pods of the full profile at the default size.
func (p Pods) Offers(needs Needs) (offers []Offer) {
	for _, profile := range Profiles() {
		for _, size := range []config.Size{config.Small, config.DefaultSize, config.Large} {
			choice := Choice{Components: Of(profile), Size: size}
			offer := Offer{Profile: profile, Size: size, Lacks: flux.Without(needs.Components, choice.Components)}
			need := p.Requests(choice)
			offer.Pods, offer.MilliCPU, offer.MemoryBytes = need.Pods, need.CPU, need.Memory
			if p.Room != nil {
				offer.Room = p.room(choice, need)
			}
			offers = append(offers, offer)
		}
	}
	return offers
}

func (p Pods) room(choice Choice, need placement.Resources) *Room {
	result := p.Place(choice)
	// What runs already and stays is part of the offer, so its room counts as free.
	free := placement.Resources{CPU: need.CPU - result.Need.CPU, Memory: need.Memory - result.Need.Memory}
	for _, node := range result.Nodes {
		if node.Barrier == "" {
			free.CPU += max(0, node.Allocatable.CPU-node.Taken.CPU)
			free.Memory += max(0, node.Allocatable.Memory-node.Taken.Memory)
		}
	}
	percent := func(part, whole int64) int64 { return min(999, (100*part+whole-1)/max(whole, 1)) }
	verdicts := map[placement.Verdict]string{
		placement.Fits: "yes", placement.Depends: "maybe", placement.Evicts: "evicts", placement.Stuck: "no",
	}
	room := &Room{verdicts[result.Verdict], percent(need.CPU, free.CPU), percent(need.Memory, free.Memory)}
	if choice.Size == config.Large && !Holds(result.Nodes, render.LargeMemoryGiB<<30) {
		room.Verdict = "no"
	}
	return room
}

// Image is one that the cluster will pull. Upstream is where to copy it from, if Name is on a mirror.
type Image struct {
	Name     string `json:"name"`
	Upstream string `json:"upstream,omitempty"`
}

// Images lists the images of Flux's pods, as the user's patches leave them.
func (p Pods) Images(registry string) (images []Image) {
	upstream := render.DefaultComponents("").Registry
	for _, w := range p.Workloads(p.Choice) {
		pod := w.Deployment.Spec.Template.Spec
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			image := Image{Name: container.Image}
			if name, mirrored := strings.CutPrefix(image.Name, registry+"/"); mirrored && registry != upstream {
				image.Upstream = upstream + "/" + name
			}
			if image.Name != "" && !slices.Contains(images, image) { // the Flux Operator chooses its own
				images = append(images, image)
			}
		}
	}
	return images
}

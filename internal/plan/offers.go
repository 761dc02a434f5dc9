package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/placement"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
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

// Offers derives every profile and size from a plan for the full profile at the default size.
func (d *Desired) Offers(s *state.State) (offers []Offer) {
	for _, profile := range sizing.Profiles() {
		for _, size := range []config.Size{config.Small, config.DefaultSize, config.Large} {
			choice := sizing.Choice{Components: sizing.Of(profile), Size: size}
			offer := Offer{Profile: profile, Size: size, Lacks: flux.Without(d.Needs().Components, choice.Components)}
			need := d.Requests(s, choice)
			offer.Pods, offer.MilliCPU, offer.MemoryBytes = need.Pods, need.CPU, need.Memory
			if s.Cluster.Capacity.Value != nil && s.Cluster.Capacity.Err == nil {
				offer.Room = d.room(s, choice, need)
			}
			offers = append(offers, offer)
		}
	}
	return offers
}

// Requests adds up the pods of a choice.
func (d *Desired) Requests(s *state.State, choice sizing.Choice) (total placement.Resources) {
	for _, w := range d.Workloads(s, choice) {
		pod, replicas := placement.Requests(&w.Deployment.Spec.Template.Spec), int64(Replicas(w))
		total.Pods, total.CPU, total.Memory = total.Pods+replicas, total.CPU+replicas*pod.CPU, total.Memory+replicas*pod.Memory
	}
	return total
}

// Replicas returns how many pods a workload wants.
func Replicas(w placement.Workload) int32 { return *cmp.Or(w.Deployment.Spec.Replicas, new(int32(1))) }

func (d *Desired) room(s *state.State, choice sizing.Choice, need placement.Resources) *Room {
	result := d.Place(s, choice)
	// What runs already and stays is part of the offer, so its room counts as free.
	free := placement.Resources{CPU: need.CPU - result.Need.CPU, Memory: need.Memory - result.Need.Memory}
	for _, node := range result.Nodes {
		if node.Barrier == "" {
			free.CPU += max(0, node.Allocatable.CPU-node.Taken.CPU)
			free.Memory += max(0, node.Allocatable.Memory-node.Taken.Memory)
		}
	}
	percent := func(part, whole int64) int64 { return min(999, (100*part+whole-1)/max(whole, 1)) }
	verdicts := map[placement.Verdict]string{placement.Fits: "yes", placement.Depends: "maybe", placement.Evicts: "evicts", placement.Stuck: "no"}
	room := &Room{verdicts[result.Verdict], percent(need.CPU, free.CPU), percent(need.Memory, free.Memory)}
	if choice.Size == config.Large && !Holds(result.Nodes, render.LargeMemoryGiB<<30) {
		room.Verdict = "no"
	}
	return room
}

// Holds reports whether one of the open nodes, if there are any, has that much memory in all.
func Holds(nodes []placement.NodeFit, memory int64) bool {
	open := slices.DeleteFunc(slices.Clone(nodes), func(n placement.NodeFit) bool { return n.Barrier != "" })
	return len(open) == 0 || slices.ContainsFunc(open, func(n placement.NodeFit) bool { return n.Allocatable.Memory >= memory })
}

// Image is one that the cluster will pull. Upstream is where to copy it from, if Name is on a mirror.
type Image struct {
	Name     string `json:"name"`
	Upstream string `json:"upstream,omitempty"`
}

// Images lists the images of Flux's pods, as the user's patches leave them.
func (d *Desired) Images(s *state.State) (images []Image) {
	upstream := render.DefaultComponents("").Registry
	for _, w := range d.Workloads(s, d.Choice) {
		pod := w.Deployment.Spec.Template.Spec
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			image := Image{Name: container.Image}
			if name, mirrored := strings.CutPrefix(image.Name, d.Components.Registry+"/"); mirrored && d.Components.Registry != upstream {
				image.Upstream = upstream + "/" + name
			}
			if image.Name != "" && !slices.Contains(images, image) { // the Flux Operator chooses its own
				images = append(images, image)
			}
		}
	}
	return images
}

package cluster

import (
	"context"
	"fmt"
	"time"
)

// imageStore is one node's images.
type imageStore struct {
	// turn is full while a pull runs, since a kubelet pulls one image at a time by default.
	turn chan struct{}
	// The kubelet's mu guards present.
	present map[string]bool
}

// imagesOf returns a node's store. The caller has locked mu.
func (k *kubelet) imagesOf(node string) *imageStore {
	if k.images[node] == nil {
		k.images[node] = &imageStore{turn: make(chan struct{}, 1), present: map[string]bool{}}
	}
	return k.images[node]
}

// pullImage gets an image onto the pod's node, with the kubelet's events. It returns false if ctx ends first.
func (p *pod) pullImage(ctx context.Context, image string) bool {
	k := p.kubelet
	k.mu.Lock()
	store := k.imagesOf(p.object.Spec.NodeName)
	present := store.present[image]
	k.mu.Unlock()
	if present {
		p.inform(ctx, "Pulled", fmt.Sprintf("Container image %q already present on machine", image))
		return true
	}
	for backOff := firstBackOff; ; backOff = min(2*backOff, lastBackOff) {
		// As on a real node, the status keeps showing the last failure while the next pull runs.
		p.inform(ctx, "Pulling", fmt.Sprintf("Pulling image %q", image))
		start := time.Now()
		if k.download(ctx, store, image) {
			p.inform(ctx, "Pulled", fmt.Sprintf("Successfully pulled image %q in %s (%s including waiting)",
				image, k.pace.Pull, time.Since(start).Round(time.Millisecond)))
			return true
		}
		if !p.backOffFromPull(ctx, image, backOff) {
			return false
		}
	}
}

// download waits for the node's turn and for the time of one pull, and returns whether the image has arrived.
func (k *kubelet) download(ctx context.Context, store *imageStore, image string) bool {
	select {
	case <-ctx.Done():
		return false
	case store.turn <- struct{}{}:
	}
	defer func() { <-store.turn }()
	if !sleep(ctx, k.pace.Pull) {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failedPulls < k.pace.FailedPulls {
		k.failedPulls++
		return false
	}
	store.present[image] = true
	return true
}

// backOffFromPull reports a pull that timed out, and waits for the next try. It returns false if ctx ends first.
func (p *pod) backOffFromPull(ctx context.Context, image string, backOff time.Duration) bool {
	cause := fmt.Sprintf("failed to pull and unpack image %q: failed to do request: dial tcp: i/o timeout", image)
	p.warn(ctx, "Failed", fmt.Sprintf("Failed to pull image %q: %s", image, cause))
	p.warn(ctx, "Failed", "Error: ErrImagePull")
	p.report(ctx, waiting("ErrImagePull", cause), false)
	if !sleep(ctx, time.Second) {
		return false
	}
	message := fmt.Sprintf("Back-off pulling image %q", image)
	p.inform(ctx, "BackOff", message)
	p.warn(ctx, "Failed", "Error: ImagePullBackOff")
	p.report(ctx, waiting("ImagePullBackOff", message+": ErrImagePull: "+cause), false)
	return sleep(ctx, backOff-time.Second)
}

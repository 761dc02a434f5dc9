package cluster

import (
	"cmp"
	"strings"

	"github.com/fluxstrap/fluxstrap/lab/egress"
)

// CutEgress cuts the real controllers off from the Git host, or with false connects them again.
// It holds for SSH, and for HTTPS to a name under loopback.Domain: Go sends no HTTPS for localhost to a proxy.
func (c *Cluster) CutEgress(cut bool) { c.kubelet.setCut(&c.kubelet.egressCut, cut) }

// CutStorage keeps kustomize-controller from downloading artifacts, or with false lets it again.
func (c *Cluster) CutStorage(cut bool) { c.kubelet.setCut(&c.kubelet.storageCut, cut) }

// Reroute leads the real controllers' connections for one loopback port to another, past a relay that is meant for the workstation.
func (c *Cluster) Reroute(from, to int) {
	c.kubelet.mu.Lock()
	defer c.kubelet.mu.Unlock()
	c.kubelet.reroutes[from] = to
}

func (k *kubelet) setCut(link *bool, cut bool) {
	k.mu.Lock()
	*link = cut
	k.mu.Unlock()
	if cut {
		k.egress.Drop()
	}
}

// route leads a name such as source-controller.flux-system.svc.cluster.local. to the newest pod of
// the Deployment of that name. So artifacts keep their real URLs, whatever port a restart brings.
func (k *kubelet) route(host string, port int) (int, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	name := strings.Split(host, ".")
	if len(name) < 3 || name[2] != "svc" {
		port, local := egress.Local(host, cmp.Or(k.reroutes[port], port))
		return port, local && !k.egressCut
	}
	var newest *pod
	for _, p := range k.podsOf(name[0]) {
		if p.object.Namespace == name[1] && p.storagePort != 0 &&
			(newest == nil || newest.object.CreationTimestamp.Before(&p.object.CreationTimestamp)) {
			newest = p
		}
	}
	if newest == nil || k.storageCut {
		return 0, false
	}
	return newest.storagePort, true
}

package cluster

import (
	"cmp"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/egress"
	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// CutEgress cuts the real controllers off from the Git host, or with false connects them again.
// It holds for SSH, and for HTTPS to a name under loopback.Domain: Go sends no HTTPS for localhost to a proxy.
func (c *Cluster) CutEgress(cut bool) { c.kubelet.setCut(&c.kubelet.egressCut, cut) }

// CutStorage keeps kustomize-controller from downloading artifacts, or with false lets it again.
func (c *Cluster) CutStorage(cut bool) { c.kubelet.setCut(&c.kubelet.storageCut, cut) }

// Reroute leads the real controllers' connections for one loopback port to another,
// past a relay that is meant for the workstation.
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
	if k.firstLookup.IsZero() {
		k.firstLookup = time.Now()
	}
	if time.Since(k.firstLookup) < k.dnsDelay {
		return 0, false
	}
	name := strings.Split(host, ".")
	if len(name) < 3 || name[2] != "svc" {
		port, local := egress.Local(host, cmp.Or(k.reroutes[port], port))
		return port, local && !k.egressCut
	}
	deployment := strings.Replace(name[0], webhookService, notificationController, 1)
	var newest *pod
	for _, p := range k.podsOf(deployment) {
		if p.object.Namespace != name[1] || !p.isEndpoint() {
			continue
		}
		if k.eventSink != nil && p.imageName() == notificationController && p.program() == "" {
			return k.eventSink.Listener.Addr().(*net.TCPAddr).Port, true
		}
		isNewer := newest == nil || newest.object.CreationTimestamp.Before(&p.object.CreationTimestamp)
		if p.ports.service != 0 && isNewer {
			newest = p
		}
	}
	switch {
	case newest == nil, newest.servesArtifacts() && k.storageCut:
		return 0, false
	case name[0] == webhookService:
		return newest.ports.webhooks, true
	}
	return newest.ports.service, true
}

// webhookService is the Service behind which notification-controller takes webhooks.
const webhookService = "webhook-receiver"

// Ingress starts a server that forwards to the webhook Service in a namespace. The caller closes it.
func (c *Cluster) Ingress(namespace string) *httptest.Server {
	return httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			port, _ := c.kubelet.route(webhookService+"."+namespace+".svc", 80) // port 0 gives a 502
			r.SetURL(&url.URL{Scheme: "http", Host: loopback.Addr(port)})
		},
		ErrorLog: loopback.Silent(),
	})
}

// isEndpoint reports whether the pod's Service leads to it. The caller has locked the kubelet's mu.
func (p *pod) isEndpoint() bool {
	pace := p.kubelet.pace
	if pace == nil {
		return true
	}
	return !p.terminating && !p.readySince.IsZero() && time.Since(p.readySince) >= pace.ServiceDelay
}

// startEventSink stands in for notification-controller: it accepts every event, and delivers none.
// The controllers post each event in line, with retries, so they are slow for as long as its pod is not Ready.
func startEventSink() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted)
	}))
}

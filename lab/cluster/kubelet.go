package cluster

import (
	"context"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/fluxstrap/fluxstrap/lab/egress"
	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// kubelet stands in for the kubelets of all nodes.
type kubelet struct {
	cluster *Cluster
	logs    *loopback.Server
	egress  *egress.Proxy
	cancel  context.CancelFunc
	running sync.WaitGroup
	// programs are the real ones, by the names of their images.
	programs map[string]string
	// operatorManifests is the folder from which the Flux Operator installs Flux.
	operatorManifests string
	dnsDelay          time.Duration
	// pace and eventSink are nil unless the cluster has a Pace.
	pace      *Pace
	eventSink *httptest.Server

	// mu guards the fields below, and those of every pod that change.
	mu                    sync.Mutex
	pods                  map[types.UID]*pod
	scripts               map[string]Script
	reroutes              map[int]int
	egressCut, storageCut bool
	images                map[string]*imageStore
	failedPulls           int
	firstLookup           time.Time
}

func startKubelet(c *Cluster, programs map[string]string, options Options) (k *kubelet, err error) {
	k = &kubelet{
		cluster: c, programs: programs, pace: options.Pace, dnsDelay: options.DNSDelay,
		pods: map[types.UID]*pod{}, scripts: map[string]Script{}, reroutes: map[int]int{},
		images: map[string]*imageStore{},
	}
	// The informer logs through the context, and would report the API server's end as an error.
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	k.cancel = cancel
	if k.logs, err = loopback.Serve(c.cert, k.logHandler()); err != nil {
		return nil, err
	}
	if k.egress, err = egress.Start(k.route); err != nil {
		k.logs.Close()
		return nil, err
	}
	if k.pace != nil {
		k.eventSink = startEventSink()
	}
	bound := fields.OneTermNotEqualSelector("spec.nodeName", "")
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.Clientset.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, bound),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { k.observe(ctx, object, false) },
			UpdateFunc: func(_, object any) { k.observe(ctx, object, false) },
			DeleteFunc: func(object any) { k.observe(ctx, object, true) },
		},
	})
	k.running.Go(func() { informer.RunWithContext(ctx) })
	return k, nil
}

// observe starts a pod when it is first seen, and stops it when it is being deleted.
func (k *kubelet) observe(ctx context.Context, object any, gone bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	seen, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	p, known := k.pods[seen.UID]
	if !known {
		p = newPod(k, seen)
		k.pods[seen.UID] = p
		var life context.Context
		life, p.stop = context.WithCancel(ctx)
		k.running.Go(func() {
			p.run(life)
			p.remove(ctx)
		})
	}
	if gone || seen.DeletionTimestamp != nil {
		p.terminating = true
		p.stop()
	}
	if gone {
		delete(k.pods, seen.UID)
	}
}

// podsOf returns a Deployment's pods. The caller holds mu.
func (k *kubelet) podsOf(deployment string) []*pod {
	var pods []*pod
	for _, p := range k.pods {
		if p.deployment == deployment {
			pods = append(pods, p)
		}
	}
	return pods
}

func (k *kubelet) close() {
	k.cancel()
	k.mu.Lock()
	for _, p := range k.pods {
		if p.process != nil {
			p.process.Kill()
		}
	}
	k.mu.Unlock()
	k.running.Wait()
	k.egress.Close()
	k.logs.Close()
	if k.eventSink != nil {
		k.eventSink.Close()
	}
}

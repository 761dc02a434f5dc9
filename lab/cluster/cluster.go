// Package cluster runs a real Kubernetes control plane as plain processes, with a stand-in for the kubelet.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
	"github.com/fluxstrap/fluxstrap/lab/tools"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// Options shape a cluster. The zero value is a whole control plane with one roomy node.
type Options struct {
	Nodes []Node
	// NoNodes leaves out the node that an empty Nodes stands for.
	NoNodes bool
	// NoControllerManager and NoScheduler leave out that program, and so its Lease too.
	NoControllerManager, NoScheduler bool
	// Pace, if set, makes pods start and stop as they do on a real node. Without it they are ready at once.
	Pace *Pace
	// HelmController runs the real helm-controller, which is built on first use.
	HelmController bool
	// Jobs runs the Job controller. The pod of a Job never ends by itself.
	Jobs bool
	// NewestFlux runs the source, kustomize, helm and notification controllers of Flux 2.10 for that release's
	// images. They are built on first use.
	NewestFlux bool
	// Operator runs the real Flux Operator in a pod whose image is called flux-operator. It is built on first use.
	Operator bool
	// Platform, if set, is the kind of cluster to imitate.
	Platform Platform
	// DNSDelay is the time for which the real controllers can reach no host or Service, from their first try.
	DNSDelay time.Duration
}

// Cluster is a running cluster.
type Cluster struct {
	// Recorder holds the requests made through Kubeconfig and UserKubeconfig.
	// Dry runs and access reviews are not writes.
	traffic.Recorder

	// Kubeconfig is the path of an administrator's kubeconfig, with the context "lab".
	Kubeconfig string
	// Config, Client and Clientset are an administrator's, and their requests are not recorded.
	// Client knows the built-in kinds and CRDs; use unstructured objects for Flux's.
	Config    *rest.Config
	Client    client.WithWatch
	Clientset kubernetes.Interface

	dir     string
	tools   *tools.Set
	cert    *loopback.Certificate
	token   string
	proxy   *loopback.Server
	version atomic.Pointer[version.Info]
	kubelet *kubelet
	preset  preset

	controllerManager, scheduler *process.Process

	stops []func()
	stop  sync.Once
}

// Start runs a cluster that keeps its files in dir, an empty folder which Close removes.
// The context bounds the start only.
func Start(ctx context.Context, set *tools.Set, etcd *Etcd, dir string, options Options) (*Cluster, error) {
	c := &Cluster{dir: dir, tools: set, token: rand.Text()}
	if err := c.start(ctx, etcd, options); err != nil {
		c.Close()
		return nil, fmt.Errorf("start a cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, etcd *Etcd, options Options) (err error) {
	if c.preset, err = options.Platform.preset(); err != nil {
		return err
	}
	options = c.preset.complete(options)
	programs, err := findPrograms(ctx, c.tools, options)
	if err != nil {
		return err
	}
	if c.cert, err = loopback.NewCertificate(c.dir); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx, etcd); err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}
	if err := c.startProxy(); err != nil {
		return err
	}
	if c.kubelet, err = startKubelet(c, programs, options); err != nil {
		return err
	}
	c.stops = append(c.stops, c.kubelet.close)
	if options.Operator {
		if err := c.kubelet.addOperator(ctx); err != nil {
			return err
		}
	}
	if err := c.startControllers(ctx, options); err != nil {
		return err
	}
	if len(options.Nodes) == 0 && !options.NoNodes {
		options.Nodes = []Node{{}}
	}
	for i, node := range options.Nodes {
		if node.Name == "" {
			node.Name = fmt.Sprintf("n%d", i+1)
		}
		if err := c.AddNode(ctx, node); err != nil {
			return err
		}
	}
	return c.finishPlatform(ctx)
}

func (c *Cluster) connect() (err error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return fmt.Errorf("register kinds: %w", err)
	}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme}); err != nil {
		return fmt.Errorf("make a client: %w", err)
	}
	if c.Clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return fmt.Errorf("make a clientset: %w", err)
	}
	return nil
}

// Logs returns the last lines of each process's log, for a failed test to print before Close.
func (c *Cluster) Logs(lines int) string {
	paths, _ := filepath.Glob(filepath.Join(c.dir, "*.log")) // The pattern is well formed.
	pacedPaths, _ := filepath.Glob(filepath.Join(c.dir, "*", "*.log"))
	var text strings.Builder
	for _, path := range slices.Concat(paths, pacedPaths) {
		fmt.Fprintf(&text, "--- %s\n%s", filepath.Base(path), process.Tail(path, lines))
	}
	return text.String()
}

// Close ends the cluster's processes and removes its files. It may be called again.
func (c *Cluster) Close() {
	c.stop.Do(func() {
		for _, stop := range slices.Backward(c.stops) {
			stop()
		}
		_ = os.RemoveAll(c.dir) // What is left lies in the temporary folder.
	})
}

package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

// lazyGC trades memory for CPU time, which is what limits a test run.
const lazyGC = "GOGC=300"

// The control plane's programs, which are also the names of their Leases.
const (
	controllerManagerName = "kube-controller-manager"
	schedulerName         = "kube-scheduler"
)

func (c *Cluster) startAPIServer(ctx context.Context, etcd *Etcd) error {
	tokens := filepath.Join(c.dir, "tokens.csv")
	if err := os.WriteFile(tokens, []byte(c.token+",admin,admin,system:masters\n"), 0o600); err != nil {
		return fmt.Errorf("write the token file: %w", err)
	}
	c.Config = &rest.Config{
		BearerToken:     c.token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.cert.PEM},
		QPS:             -1,
		// The default handlers log, and controller-runtime's complains if it has no logger.
		WarningHandler: rest.NoWarnings{},
	}
	probe, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return fmt.Errorf("make a client: %w", err)
	}
	prepare := func() (process.Spec, error) {
		ports, err := loopback.FreePorts(1)
		if err != nil {
			return process.Spec{}, err
		}
		c.Config.Host = "https://" + loopback.Addr(ports[0])
		return c.spec(c.tools.APIServer, c.apiServerArgs(etcd, ports[0], tokens)), nil
	}
	server, err := process.Serve(ctx, prepare, func(ctx context.Context) error {
		return loopback.Probe(ctx, probe, c.Config.Host+"/readyz")
	})
	if err != nil {
		return err
	}
	c.stops = append(c.stops, server.Kill)
	return nil
}

func (c *Cluster) apiServerArgs(etcd *Etcd, port int, tokens string) []string {
	return []string{
		"--etcd-servers=" + etcd.url,
		"--etcd-prefix=/" + rand.Text(),
		// A compaction would also cut the history of the other clusters in this etcd.
		"--etcd-compaction-interval=0",
		// Other clusters keep moving etcd's revision, so a consistent list would wait for the cache to catch up.
		"--watch-cache=false",
		"--bind-address=" + loopback.IP,
		"--advertise-address=" + loopback.IP,
		"--secure-port=" + strconv.Itoa(port),
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + c.cert.File,
		"--tls-private-key-file=" + c.cert.KeyFile,
		"--token-auth-file=" + tokens,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + c.cert.KeyFile,
		"--service-account-signing-key-file=" + c.cert.KeyFile,
		// No node-lifecycle controller runs to take the taint off a new node.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--kubelet-preferred-address-types=InternalIP",
		"--allow-privileged",
		"--profiling=false",
	}
}

func (c *Cluster) spec(program string, args []string) process.Spec {
	return process.Spec{
		Path: program, Args: args, Env: []string{lazyGC}, Log: filepath.Join(c.dir, filepath.Base(program)+".log"),
	}
}

// startControllers runs the controller manager and the scheduler, and waits until both hold their Lease.
func (c *Cluster) startControllers(ctx context.Context, options Options) error {
	kubeconfig, err := c.writeKubeconfig("control-plane", c.Config.Host, c.token)
	if err != nil {
		return err
	}
	if name := c.preset.schedulerNamespace; name != "" {
		if err := c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return fmt.Errorf("create the scheduler's namespace: %w", err)
		}
	}
	var started []func() error
	run := func(program string, args ...string) (*process.Process, error) {
		name := filepath.Base(program)
		args = append(args, "--leader-elect="+strconv.FormatBool(!c.preset.noLeaderElection),
			"--leader-elect-resource-namespace="+c.leaseNamespace(name))
		p, err := process.Start(c.spec(program, append(args, "--kubeconfig="+kubeconfig, "--secure-port=0",
			// A starved process must not lose its Lease and exit.
			"--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s", "--leader-elect-retry-period=5s")))
		if err != nil {
			return nil, err
		}
		c.stops = append(c.stops, p.Kill)
		started = append(started, func() error { return c.awaitStart(ctx, p, name) })
		return p, nil
	}
	if !options.NoControllerManager {
		if c.controllerManager, err = run(c.tools.ControllerManager, "--root-ca-file="+c.cert.File, controllersFlag(options),
			"--kube-api-qps=500", "--kube-api-burst=500"); err != nil {
			return err
		}
	}
	if !options.NoScheduler {
		// While it preempts in the background, the scheduler of 1.34 holds the pod back. If the victim is gone before
		// that ends, as here, where pods stop at once, no event is left to let the pod go, and it is never tried again.
		if c.scheduler, err = run(c.tools.Scheduler, "--feature-gates=SchedulerAsyncPreemption=false"); err != nil {
			return err
		}
	}
	for _, await := range started {
		if err := await(); err != nil {
			return err
		}
	}
	return nil
}

// controllersFlag names the controllers that an install of Flux depends on, and with charts those for other workloads.
func controllersFlag(options Options) string {
	names := []string{
		"clusterrole-aggregation-controller",
		"deployment-controller",
		"garbage-collector-controller",
		"namespace-controller",
		"persistentvolume-binder-controller",
		"persistentvolumeclaim-protection-controller",
		"replicaset-controller",
		"resourcequota-controller",
		"root-ca-certificate-publisher-controller",
		"serviceaccount-controller",
	}
	if options.HelmController {
		names = append(names, "daemonset-controller", "statefulset-controller")
	}
	if options.Jobs {
		names = append(names, "job-controller")
	}
	return "--controllers=" + strings.Join(names, ",")
}

func (c *Cluster) leaseNamespace(program string) string {
	if program == schedulerName && c.preset.schedulerNamespace != "" {
		return c.preset.schedulerNamespace
	}
	return metav1.NamespaceSystem
}

// awaitStart waits for a program's Lease. Without leader election, only the controller manager shows that it runs.
func (c *Cluster) awaitStart(ctx context.Context, p *process.Process, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	return p.Await(ctx, func(ctx context.Context) error {
		switch {
		case !c.preset.noLeaderElection:
			key := client.ObjectKey{Namespace: c.leaseNamespace(name), Name: name}
			return c.Client.Get(ctx, key, &coordinationv1.Lease{})
		case name == controllerManagerName:
			key := client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}
			return c.Client.Get(ctx, key, &corev1.ServiceAccount{})
		default:
			return nil
		}
	})
}

// StopControllerManager kills the controller manager, and ages its Lease so that it has expired at once.
func (c *Cluster) StopControllerManager(ctx context.Context) error {
	return c.stopLeader(ctx, c.controllerManager, controllerManagerName)
}

// StopScheduler kills the scheduler, and ages its Lease so that it has expired at once.
func (c *Cluster) StopScheduler(ctx context.Context) error {
	return c.stopLeader(ctx, c.scheduler, schedulerName)
}

func (c *Cluster) stopLeader(ctx context.Context, p *process.Process, name string) error {
	if p == nil {
		return errors.New("this cluster was started without " + name)
	}
	p.Kill()
	if c.preset.noLeaderElection {
		return nil
	}
	renewed := time.Now().Add(-10 * time.Minute).UTC().Format(metav1.RFC3339Micro)
	patch := fmt.Appendf(nil, `{"spec":{"acquireTime":%q,"renewTime":%[1]q}}`, renewed)
	leases := c.Clientset.CoordinationV1().Leases(c.leaseNamespace(name))
	if _, err := leases.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("age the Lease of %s: %w", name, err)
	}
	return nil
}

// writeKubeconfig writes a kubeconfig with the context "lab", and returns its path.
func (c *Cluster) writeKubeconfig(name, server, token string) (string, error) {
	const lab = "lab"
	path := filepath.Join(c.dir, name+".kubeconfig")
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{lab: {Server: server, CertificateAuthorityData: c.cert.PEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{lab: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{lab: {Cluster: lab, AuthInfo: lab}},
		CurrentContext: lab,
	}, path)
	if err != nil {
		return "", fmt.Errorf("write a kubeconfig for %s: %w", name, err)
	}
	return path, nil
}

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// Platform is a kind of cluster to imitate. docs/development/lab.md says what each one imitates, and what it does not.
type Platform string

// The platforms. The empty one is a plain cluster.
const (
	Autopilot     Platform = "autopilot"
	Fargate       Platform = "fargate"
	OpenShift     Platform = "openshift"
	K3s           Platform = "k3s"
	ScaleFromZero Platform = "scale-from-zero"
)

// Platforms returns all platforms.
func Platforms() []Platform { return []Platform{Autopilot, Fargate, OpenShift, K3s, ScaleFromZero} }

// preset is how a platform differs from a plain cluster.
type preset struct {
	// versionSuffix follows the version of Kubernetes in /version.
	versionSuffix string
	// nodes and noNodes apply if the Options list no nodes.
	nodes   []Node
	noNodes bool
	// dnsDelay applies if the Options set none.
	dnsDelay time.Duration
	// schedulerNamespace contains the scheduler's Lease. It is kube-system if unset.
	schedulerNamespace string
	noLeaderElection   bool
	// managedNamespace is one in which users cannot create anything.
	managedNamespace string
	// finish runs once the control plane and the nodes are there.
	finish func(*Cluster, context.Context) error
}

// coreDNSStart is the time that CoreDNS needs when it starts beside Flux.
const coreDNSStart = 15 * time.Second

func (p Platform) preset() (preset, error) {
	switch p {
	case "":
		return preset{}, nil
	case Autopilot:
		return preset{
			versionSuffix:    "-gke.1000000",
			nodes:            []Node{{Name: "gk3-lab-pool-1-5f3a9c1e-x7kq"}},
			managedNamespace: metav1.NamespaceSystem,
			finish:           (*Cluster).imitateAutopilot,
		}, nil
	case Fargate:
		coreDNS := fargateNode(1)
		coreDNS.Fillers = []Filler{{Name: "coredns", Namespace: metav1.NamespaceSystem, CPU: "100m", Memory: "70Mi"}}
		return preset{versionSuffix: "-eks-113cf36", nodes: []Node{coreDNS}, finish: (*Cluster).imitateFargate}, nil
	case OpenShift:
		return preset{schedulerNamespace: "openshift-kube-scheduler", finish: (*Cluster).imitateOpenShift}, nil
	case K3s:
		node := Node{CPU: "2", Memory: "4Gi", Labels: map[string]string{
			"node-role.kubernetes.io/control-plane": "true",
			"node.kubernetes.io/instance-type":      "k3s",
		}}
		return preset{versionSuffix: "+k3s1", nodes: []Node{node}, noLeaderElection: true, dnsDelay: coreDNSStart}, nil
	case ScaleFromZero:
		return preset{noNodes: true, dnsDelay: coreDNSStart, finish: (*Cluster).imitateAutoscaler}, nil
	default:
		return preset{}, fmt.Errorf("the platform %q is not one of %q", p, Platforms())
	}
}

// complete fills in the options that the caller left unset.
func (p preset) complete(options Options) Options {
	if len(options.Nodes) == 0 && !options.NoNodes {
		options.Nodes, options.NoNodes = p.nodes, p.noNodes
	}
	options.DNSDelay = cmp.Or(options.DNSDelay, p.dnsDelay)
	return options
}

func (c *Cluster) finishPlatform(ctx context.Context) error {
	if c.preset.versionSuffix != "" {
		if err := c.FakeVersion("v" + tools.KubernetesVersion + c.preset.versionSuffix); err != nil {
			return err
		}
	}
	if c.preset.finish == nil {
		return nil
	}
	return c.preset.finish(c, ctx)
}

// openShiftObjects are the API of SecurityContextConstraints, and the Lease that the installer's scheduler leaves.
const openShiftObjects = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: securitycontextconstraints.security.openshift.io}
spec:
  group: security.openshift.io
  scope: Cluster
  names: {kind: SecurityContextConstraints, plural: securitycontextconstraints, shortNames: [scc]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: kube-scheduler, namespace: kube-system}
spec: {holderIdentity: bootstrap, leaseDurationSeconds: 15, acquireTime: %[1]q, renewTime: %[1]q}
`

func (c *Cluster) imitateOpenShift(ctx context.Context) error {
	installed := time.Now().Add(-90 * 24 * time.Hour).UTC().Format(metav1.RFC3339Micro)
	if err := c.Apply(ctx, fmt.Sprintf(openShiftObjects, installed)); err != nil {
		return err
	}
	nodes, err := c.Clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || len(nodes.Items) == 0 {
		return err
	}
	// This operator runs whether or not the cluster has an autoscaler.
	return c.AddFiller(ctx, nodes.Items[0].Name, Filler{
		Name: "cluster-autoscaler-operator-6d8f7c9b5-k2x4p", Namespace: "openshift-machine-api", CPU: "20m",
	})
}

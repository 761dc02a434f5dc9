package chart

import (
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// configure connects Helm to the release's storage, and to its target namespace.
func (c *Client) configure(hr *helmv2.HelmRelease) (*action.Configuration, error) {
	if c.Cluster == nil {
		return nil, errors.New("the cluster was not reached")
	}
	cfg := action.NewConfiguration()
	return cfg, cfg.Init(c.connect(hr.GetReleaseNamespace()), hr.GetStorageNamespace(), "secret")
}

// connection gives Helm the run's own connection to the cluster, so that no kubeconfig is read again.
type connection struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
}

func (c *Client) connect(namespace string) connection {
	// The config has worked for the run's other clients.
	return connection{
		c.Cluster, namespace, memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(c.Cluster)),
	}
}

func (c connection) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

func (c connection) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func (c connection) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(c.discovery), nil
}

// ToRawKubeConfigLoader is asked only for the namespace of objects that have none.
func (c connection) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{},
		&clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: c.namespace}})
}

// readCapabilities replaces Helm's defaults with the cluster's version and APIs.
func readCapabilities(cfg *action.Configuration) error {
	client, err := cfg.RESTClientGetter.ToDiscoveryClient()
	if err != nil {
		return err
	}
	version, err := client.ServerVersion()
	if err != nil {
		return err
	}
	cfg.Capabilities.KubeVersion = common.KubeVersion{
		Version: version.GitVersion, Major: version.Major, Minor: version.Minor,
	}
	cfg.Capabilities.APIVersions, err = action.GetVersionSet(client)
	return err
}

// Package cluster reads, applies to and watches Kubernetes. It makes no decisions.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // for kubeconfigs with an auth-provider, such as oidc
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// pingTimeout limits the first request, without the time that a login takes.
const pingTimeout = 10 * time.Second

// login lets one login plugin run at a time, since each may need the terminal or a fixed port.
var login sync.Mutex

// Access says how to reach a cluster.
type Access struct {
	Flags *genericclioptions.ConfigFlags
	QPS   float32
	Burst int
	// NamespaceFromContext makes the context's namespace the default for Flux's.
	NamespaceFromContext bool
	// Timeout, if set, limits how long a failed request is repeated. Progress, if set, is told when that happens.
	Timeout  time.Duration
	Progress finding.Progress
}

// Client is a connection to one cluster.
type Client struct {
	client.Client
	// Context is the kubeconfig's name for the cluster, and Server its address.
	Context, Server string

	config  *rest.Config
	http    *http.Client
	retrier *retrier
	typed   kubernetes.Interface
	dynamic dynamic.Interface
	// watches and podWatches are the clients whose requests have no time limit.
	watches    dynamic.Interface
	podWatches typedcorev1.PodsGetter
	// clockAhead is how far the server's clock was ahead of ours at the first request.
	clockAhead time.Duration
}

// Connect reads the kubeconfig. It sends nothing yet.
func Connect(access Access) (*Client, error) {
	config, name, err := loadConfig(access.Flags)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = access.QPS, access.Burst
	config.WarningHandlerWithContext = rest.NoWarnings{}

	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{Context: name, Server: config.Host, config: config, retrier: &retrier{
		readyz: server.JoinPath("readyz").String(), timeout: cmp.Or(access.Timeout, outage.limit),
		progress: access.Progress, periods: map[fault]*period{},
	}}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		c.retrier.next = next
		return c.retrier
	})
	if c.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	if c.watches, err = dynamic.NewForConfigAndClient(config, c.http); err != nil {
		return nil, err
	}
	bounded := &http.Client{Transport: c.http.Transport, Timeout: attemptTimeout + min(c.retrier.timeout, outage.limit)}
	protobuf := rest.CopyConfig(config) // far cheaper than JSON on a long list of pods
	protobuf.ContentType = runtime.ContentTypeProtobuf
	if c.podWatches, err = typedcorev1.NewForConfigAndClient(protobuf, c.http); err != nil {
		return nil, err
	}
	if c.typed, err = kubernetes.NewForConfigAndClient(protobuf, bounded); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, bounded); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, sourcev1.AddToScheme,
		kustomizev1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	c.Client, err = client.New(config, client.Options{Scheme: scheme, HTTPClient: bounded})
	return c, err
}

func loadConfig(flags *genericclioptions.ConfigFlags) (*rest.Config, string, error) {
	loader := flags.ToRawKubeConfigLoader()
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	name := cmp.Or(*flags.Context, raw.CurrentContext)
	contexts := strings.Join(slices.Sorted(maps.Keys(raw.Contexts)), ", ")
	if name != "" && raw.Contexts[name] == nil {
		return nil, "", fmt.Errorf("the kubeconfig has no context %q; it has: %s", name, cmp.Or(contexts, "none"))
	}

	config, err := loader.ClientConfig()
	// With nothing to go on, client-go falls back on an address that no cluster has had for years.
	if clientcmd.IsEmptyConfig(err) ||
		err == nil && config.Host == clientcmd.ClusterDefaults.Server && *flags.APIServer == "" {
		if contexts == "" {
			return nil, "", errors.New("no kubeconfig was found")
		}
		return nil, "", fmt.Errorf("the kubeconfig has no current context; its contexts are: %s", contexts)
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, cmp.Or(name, config.Host), nil
}

// Server is what the API server says of itself.
type Server struct {
	Version string
	// Time is by the server's clock, against which Leases can be judged.
	Time time.Time
}

// Ping makes the first request. Call it before any other, since it may run a login plugin.
func (c *Client) Ping(ctx context.Context) (Server, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	login.Lock()
	loggedIn := sync.OnceFunc(func() {
		login.Unlock()
		time.AfterFunc(pingTimeout, func() { cancel(fmt.Errorf("there was no answer within %s", pingTimeout)) })
	})
	defer loggedIn()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { loggedIn() }})
	address := c.typed.Discovery().RESTClient().Get().AbsPath("/version").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return Server{}, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return Server{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return Server{}, fmt.Errorf("%s answered %s", c.Server, response.Status)
	}
	var info version.Info
	if err := json.NewDecoder(response.Body).Decode(&info); err != nil {
		return Server{}, fmt.Errorf("%s is not a Kubernetes API server: %w", c.Server, err)
	}
	date, _ := http.ParseTime(response.Header.Get("Date"))
	now := cmp.Or(date, time.Now())
	c.clockAhead = time.Until(now)
	return Server{Version: info.GitVersion, Time: now}, nil
}

// Now returns the time by the server's clock.
func (c *Client) Now() time.Time { return time.Now().Add(c.clockAhead) }

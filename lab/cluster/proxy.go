package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// startProxy puts the recording proxy before the API server.
func (c *Cluster) startProxy() error {
	upstream, err := url.Parse(c.Config.Host)
	if err != nil {
		return fmt.Errorf("parse the API server's address: %w", err)
	}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			// The API server reads its token file once, so users made later are impersonated.
			if user, ok := strings.CutPrefix(r.In.Header.Get("Authorization"), "Bearer "+c.userToken("")); ok {
				r.Out.Header.Set("Authorization", "Bearer "+c.token)
				r.Out.Header.Set("Impersonate-User", user)
				r.Out.Header.Del("Impersonate-Group")
			}
		},
		Transport:     c.cert.Transport(),
		FlushInterval: -1,
		ErrorLog:      loopback.Silent(),
	}
	serve := func(w http.ResponseWriter, r *http.Request) {
		if fake := c.version.Load(); fake != nil && strings.TrimSuffix(r.URL.Path, "/") == "/version" {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(fake) // It fails only if the client has gone.
			return
		}
		if c.preset.isManagedCreate(r) {
			c.preset.denyManagedCreate(w)
			return
		}
		forward.ServeHTTP(w, r)
	}
	if c.proxy, err = loopback.Serve(c.cert, traffic.Handler(&c.Recorder, isWrite, http.HandlerFunc(serve))); err != nil {
		return err
	}
	c.stops = append(c.stops, c.proxy.Close)
	c.Kubeconfig, err = c.writeKubeconfig("admin", c.proxyURL(), c.token)
	return err
}

func (c *Cluster) proxyURL() string { return "https://" + loopback.Addr(c.proxy.Port) }

func (c *Cluster) userToken(user string) string { return c.token + "." + user }

// UserKubeconfig returns the path of a kubeconfig for a user who has no permissions until a role is bound to that name.
func (c *Cluster) UserKubeconfig(user string) (string, error) {
	return c.writeKubeconfig("user-"+url.PathEscape(user), c.proxyURL(), c.userToken(user))
}

// RelayedKubeconfig returns the path of an administrator's kubeconfig whose connections pass through a new relay.
// Cutting the relay takes the API server away from that client alone. The caller closes the relay.
func (c *Cluster) RelayedKubeconfig() (string, *traffic.Relay, error) {
	relay, err := traffic.StartRelay(c.proxy.Port)
	if err != nil {
		return "", nil, err
	}
	path, err := c.writeKubeconfig("relay-"+strconv.Itoa(relay.Port), "https://"+loopback.Addr(relay.Port), c.token)
	if err != nil {
		relay.Close()
		return "", nil, err
	}
	return path, relay, nil
}

// FakeVersion makes the proxy answer /version with a version such as "v1.30.2-eks-1".
func (c *Cluster) FakeVersion(gitVersion string) error {
	parsed, err := utilversion.ParseGeneric(gitVersion)
	if err != nil {
		return fmt.Errorf("fake the version: %w", err)
	}
	c.version.Store(&version.Info{
		GitVersion: gitVersion,
		Major:      strconv.Itoa(int(parsed.Major())),
		Minor:      strconv.Itoa(int(parsed.Minor())),
	})
	return nil
}

func isWrite(r *http.Request) bool {
	switch {
	case r.Method == http.MethodGet, r.Method == http.MethodHead, r.Method == http.MethodOptions:
		return false
	case r.URL.Query().Has("dryRun"):
		return false
	// These two groups hold only reviews, which are questions sent by POST.
	case strings.HasPrefix(r.URL.Path, "/apis/authorization.k8s.io/"),
		strings.HasPrefix(r.URL.Path, "/apis/authentication.k8s.io/"):
		return false
	case r.Method == http.MethodDelete:
		return !isDryDelete(r)
	default:
		return true
	}
}

// isDryDelete looks into the body, where client-go puts the options of a delete.
func isDryDelete(r *http.Request) bool {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err != nil {
		return false
	}
	var options metav1.DeleteOptions
	if json.Unmarshal(body, &options) != nil {
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &options) // Protobuf.
	}
	return err == nil && len(options.DryRun) > 0
}

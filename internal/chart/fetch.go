package chart

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"
	"sigs.k8s.io/yaml"
)

const (
	// maxDownload limits an index, a manifest or a chart. source-controller's own limits are lower.
	maxDownload = 128 << 20
	// downloadTimeout limits one request with its retries.
	downloadTimeout = 2 * time.Minute
)

// fromRepository fetches the newest chart in a range from a HelmRepository of either type.
func (c *Client) fromRepository(ctx context.Context, o Origin) (*helmchart.Chart, error) {
	if strings.HasPrefix(o.URL, ociScheme) {
		return c.fromOCIRepository(ctx, o)
	}
	base, err := url.Parse(o.URL)
	if err != nil {
		return nil, errors.New("the repository's URL is not valid")
	}
	text, err := c.download(ctx, base.JoinPath("index.yaml"), o.Access, true)
	if err != nil {
		return nil, err
	}
	type entry struct {
		Version string   `json:"version"`
		URLs    []string `json:"urls"`
	}
	var index struct {
		Entries map[string][]entry `json:"entries"`
	}
	if err := yaml.Unmarshal(text, &index); err != nil || index.Entries == nil {
		return nil, fmt.Errorf("%s does not serve the index of a chart repository", base.Redacted())
	}
	entries := slices.DeleteFunc(index.Entries[o.Chart], func(e entry) bool { return len(e.URLs) == 0 })
	chosen, err := newest(entries, o.Version, func(e entry) string { return e.Version })
	if err != nil {
		return nil, fmt.Errorf("chart %s in %s: %w", o.Chart, base.Redacted(), err)
	}
	address, err := base.JoinPath("/").Parse(chosen.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("the index of %s has an address that is not valid: %w", base.Redacted(), err)
	}
	sameHost := address.Scheme == base.Scheme && address.Host == base.Host
	if address.Scheme+"://" == ociScheme { // some indexes only point to a registry
		repository, _ := strings.CutSuffix(address.String(), ":"+chosen.Version)
		return c.pullVersion(ctx, repository, chosen.Version, Access{CA: o.Access.CA})
	}
	archive, err := c.download(ctx, address, o.Access, sameHost || o.Access.PassCredentials)
	if err != nil {
		return nil, err
	}
	return loader.LoadArchive(bytes.NewReader(archive))
}

// newest returns the item with exactly that version, or else the highest in that range. Empty means any release.
func newest[T any](items []T, wanted string, versionOf func(T) string) (best T, err error) {
	if i := slices.IndexFunc(items, func(item T) bool { return versionOf(item) == wanted }); i >= 0 {
		return items[i], nil
	}
	allowed, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return best, fmt.Errorf("%q is not a version or a range", wanted)
	}
	var highest *semver.Version
	for _, item := range items {
		version, err := semver.NewVersion(versionOf(item))
		if err == nil && allowed.Check(version) && (highest == nil || version.GreaterThan(highest)) {
			best, highest = item, version
		}
	}
	if highest == nil {
		return best, fmt.Errorf("none of its %d versions matches %s", len(items), cmp.Or(wanted, "*"))
	}
	return best, nil
}

func (c *Client) download(ctx context.Context, address *url.URL, access Access, signIn bool) ([]byte, error) {
	client, err := c.httpClient(access)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if signIn && access.Password != "" {
		request.SetBasicAuth(access.Username, access.Password.Reveal())
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, classify(address.Host, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		err := &errcode.ErrorResponse{Method: request.Method, URL: address, StatusCode: response.StatusCode}
		return nil, classify(address.Host, err)
	}
	return readAll(address.Host, response.Body)
}

func readAll(host string, body io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(body, maxDownload+1))
	if len(content) > maxDownload {
		return nil, fmt.Errorf("%s sends more than %d MiB, which is the limit", host, maxDownload>>20)
	}
	return content, classify(host, err)
}

// classify tells a host that gave no answer, or denied access, from one that does not have what was asked for.
func classify(host string, err error) error {
	var status int
	if response, answered := errors.AsType[*errcode.ErrorResponse](err); answered {
		status = response.StatusCode
	}
	_, ofNetwork := errors.AsType[net.Error](err)
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, isMissingLogin(err):
		return fmt.Errorf("%s: %w: %w", host, ErrDenied, err)
	case ofNetwork, status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return fmt.Errorf("%s %w: %w", host, ErrUnreachable, err)
	}
	return err
}

// httpClient obeys the environment variables for proxies, and repeats a request after a temporary failure.
func (c *Client) httpClient(access Access) (*http.Client, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM(c.CA)
	roots.AppendCertsFromPEM(access.CA)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	if access.Certificate != nil {
		pair, err := tls.X509KeyPair(access.Certificate, []byte(access.Key.Reveal()))
		if err != nil {
			return nil, fmt.Errorf("the source's client certificate: %w", err)
		}
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	return &http.Client{Transport: retry.NewTransport(transport), Timeout: downloadTimeout}, nil
}

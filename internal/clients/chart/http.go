package chart

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	// maxDownload limits an index, a manifest or a chart. source-controller's own limits are lower.
	maxDownload = 128 << 20
	// downloadTimeout limits one request with its retries.
	downloadTimeout = 2 * time.Minute
)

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
		if failed, ok := errors.AsType[*url.Error](err); ok {
			failed.URL = printable(address).String()
		}
		return nil, classify(address.Host, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		err := &errcode.ErrorResponse{Method: request.Method, URL: printable(address), StatusCode: response.StatusCode}
		return nil, classify(address.Host, err)
	}
	return readAll(address.Host, response.Body)
}

// printable returns an address without its login and its query, which may be a token.
func printable(address *url.URL) *url.URL {
	return &url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}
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
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, InsecureSkipVerify: access.AnyCertificate}
	if access.Proxy != "" {
		proxy, err := url.Parse(access.Proxy.Reveal())
		if err != nil {
			return nil, errors.New("the address of the source's proxy is not valid")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	if access.Certificate != nil {
		pair, err := tls.X509KeyPair(access.Certificate, []byte(access.Key.Reveal()))
		if err != nil {
			return nil, fmt.Errorf("the source's client certificate: %w", err)
		}
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	return &http.Client{Transport: retry.NewTransport(transport), Timeout: downloadTimeout}, nil
}

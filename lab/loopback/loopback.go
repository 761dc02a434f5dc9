// Package loopback gives the lab's servers their ports, certificates and probes, all on 127.0.0.1.
package loopback

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
)

// IP is the only address that the lab listens on.
const IP = "127.0.0.1"

// Domain is a made-up DNS domain. The egress proxy alone resolves names under it, to IP.
const Domain = "lab.test"

// Addr returns the loopback address of a port.
func Addr(port int) string { return net.JoinHostPort(IP, strconv.Itoa(port)) }

// FreePorts returns n ports that were free a moment ago, for a child process to listen on.
// They lie below the range that the kernel hands to outgoing connections, which would race for them.
func FreePorts(n int) ([]int, error) {
	const first, last = 10000, 32000
	var ports []int
	var listeners []net.Listener
	defer func() {
		for _, l := range listeners {
			_ = l.Close() // Never accepted from, so nothing is lost.
		}
	}()
	for failures := 0; len(ports) < n; {
		port := first + rand.IntN(last-first)
		l, err := net.Listen("tcp", Addr(port))
		if err != nil {
			if failures++; failures == 100 {
				return nil, fmt.Errorf("find a free port: %w", err)
			}
			continue
		}
		ports, listeners = append(ports, port), append(listeners, l)
	}
	return ports, nil
}

// Server is an HTTPS server in this process.
type Server struct {
	Port   int
	server *http.Server
}

// Serve serves handler over HTTPS at a free port.
func Serve(cert *Certificate, handler http.Handler) (*Server, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(IP)})
	if err != nil {
		return nil, fmt.Errorf("listen on loopback: %w", err)
	}
	server := &http.Server{
		Handler:   handler,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert.pair}},
		ErrorLog:  Silent(),
	}
	go func() { _ = server.ServeTLS(l, "", "") }() // It returns only on Close.
	return &Server{Port: l.Addr().(*net.TCPAddr).Port, server: server}, nil
}

// Close stops the server and drops its connections.
func (s *Server) Close() { _ = s.server.Close() }

// Silent returns a logger for servers and proxies, whose clients are killed and refused on purpose.
func Silent() *log.Logger { return log.New(io.Discard, "", 0) }

// Probe returns nil if a GET of url answers 200.
func Probe(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fmt.Errorf("probe: %w", err)
	}
	resp, err := client.Do(req)
	if err != nil {
		return fmt.Errorf("probe: %w", err)
	}
	defer func() { _ = resp.Body.Close() }()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return fmt.Errorf("probe %s: %w", url, err)
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("probe %s: %s", url, resp.Status)
	}
	return nil
}

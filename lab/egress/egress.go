// Package egress is a SOCKS5 proxy that leads to loopback and nowhere else.
// SOCKS5 is the one kind of proxy that both net/http and go-git's SSH client obey.
package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// Router returns the loopback port that stands for a destination, or false if there is no way to it.
type Router func(host string, port int) (int, bool)

// Local is the Router for loopback itself and the made-up names under loopback.Domain.
func Local(host string, port int) (int, bool) {
	return port, host == loopback.IP || host == "localhost" || strings.HasSuffix(host, "."+loopback.Domain)
}

// Proxy is a running proxy.
type Proxy struct {
	listener net.Listener
	route    Router

	mu sync.Mutex
	// open ends when the connections made so far are to be dropped.
	open context.Context
	drop context.CancelFunc
}

// Start runs a proxy at a free port.
func Start(route Router) (*Proxy, error) {
	listener, err := net.Listen("tcp", loopback.Addr(0))
	if err != nil {
		return nil, fmt.Errorf("start the egress proxy: %w", err)
	}
	p := &Proxy{listener: listener, route: route}
	p.open, p.drop = context.WithCancel(context.Background())
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// URL is the value for HTTPS_PROXY, HTTP_PROXY or ALL_PROXY.
func (p *Proxy) URL() string { return "socks5://" + p.listener.Addr().String() }

// Drop ends the open connections, so that a change of route also holds for clients that keep theirs alive.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop()
	p.open, p.drop = context.WithCancel(context.Background())
}

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close() // It fails only when closed already.
	p.Drop()
}

// serve carries one connection. Errors are not reported: the client sees them as a broken network.
func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	ctx, hangUp := context.WithCancel(p.open)
	p.mu.Unlock()
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })

	host, port, err := readDestination(client)
	if err != nil {
		return
	}
	port, ok := p.route(host, port)
	if !ok {
		reply(client, hostUnreachable)
		return
	}
	server, err := net.Dial("tcp", loopback.Addr(port))
	if err != nil {
		reply(client, connectionRefused)
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	reply(client, succeeded)
	go func() {
		_, _ = io.Copy(server, client)
		hangUp()
	}()
	_, _ = io.Copy(client, server)
}

// Codes of RFC 1928.
const (
	version          = 5
	noAuthentication = 0
	connect          = 1

	addressIPv4 = 1
	addressName = 3

	succeeded         = 0
	hostUnreachable   = 4
	connectionRefused = 5
)

func reply(client net.Conn, code byte) {
	_, _ = client.Write([]byte{version, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0})
}

// readDestination answers the client's greeting and reads its request.
func readDestination(client net.Conn) (host string, port int, err error) {
	// After an error, read yields zeros and the error stays.
	read := func(n byte) []byte {
		data := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(client, data)
		}
		return data
	}
	read(read(2)[1]) // The version, and the ways to authenticate.
	if err == nil {
		_, err = client.Write([]byte{version, noAuthentication})
	}
	request := read(4)
	switch {
	case request[1] == connect && request[3] == addressIPv4:
		host = net.IP(read(net.IPv4len)).String()
	case request[1] == connect && request[3] == addressName:
		host = string(read(read(1)[0]))
	default:
		return "", 0, errors.Join(err, errors.ErrUnsupported)
	}
	number := read(2)
	return host, int(number[0])<<8 | int(number[1]), err
}

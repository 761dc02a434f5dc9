package traffic

import (
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// Relay carries TCP connections to a loopback port, and can be cut like a network.
type Relay struct {
	// Port is the one that clients connect to.
	Port int

	listener *net.TCPListener
	target   int

	mu      sync.Mutex
	cut     bool
	clients map[*net.TCPConn]bool
}

// StartRelay runs a relay to the target port.
func StartRelay(target int) (*Relay, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback.IP)})
	if err != nil {
		return nil, fmt.Errorf("start a relay: %w", err)
	}
	r := &Relay{
		Port: listener.Addr().(*net.TCPAddr).Port, listener: listener, target: target,
		clients: map[*net.TCPConn]bool{},
	}
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go r.carry(client)
		}
	}()
	return r, nil
}

// Cut resets the open connections and each new one. With false, it lets new connections through again.
func (r *Relay) Cut(cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = cut
	if cut {
		for client := range r.clients {
			reset(client)
		}
	}
}

// Close stops the relay.
func (r *Relay) Close() {
	_ = r.listener.Close() // It fails only when closed already.
	r.Cut(true)
}

// carry serves one connection. Errors are not reported: the client sees them as a broken network.
func (r *Relay) carry(client *net.TCPConn) {
	if !r.admit(client) {
		reset(client)
		return
	}
	defer r.release(client)
	server, err := net.Dial("tcp", loopback.Addr(r.target))
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (r *Relay) admit(client *net.TCPConn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.cut {
		r.clients[client] = true
	}
	return !r.cut
}

func (r *Relay) release(client *net.TCPConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clients, client)
	_ = client.Close()
}

// reset ends a connection with RST. Both calls fail only if it has ended already.
func reset(client *net.TCPConn) {
	_ = client.SetLinger(0)
	_ = client.Close()
}

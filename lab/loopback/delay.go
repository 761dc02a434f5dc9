package loopback

import (
	"fmt"
	"net"
	"sync"
	"time"
)

// Relay leads to another loopback port as if that were far away. It adds time, and limits no bandwidth.
type Relay struct {
	Port     int
	listener net.Listener
}

// Delay starts a relay to a port. Opening a connection takes one round trip, and each byte half of one.
func Delay(port int, roundTrip time.Duration) (*Relay, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(IP)})
	if err != nil {
		return nil, fmt.Errorf("listen on loopback: %w", err)
	}
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go relay(client, port, roundTrip)
		}
	}()
	return &Relay{Port: listener.Addr().(*net.TCPAddr).Port, listener: listener}, nil
}

// Close takes no more connections. Those that are open last until their ends hang up.
func (r *Relay) Close() { _ = r.listener.Close() }

// relay reports no errors: the client sees them as a broken network.
func relay(client *net.TCPConn, port int, roundTrip time.Duration) {
	defer func() { _ = client.Close() }()
	time.Sleep(roundTrip)
	server, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.ParseIP(IP), Port: port})
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	var both sync.WaitGroup
	both.Go(func() { copyLate(server, client, roundTrip/2) })
	both.Go(func() { copyLate(client, server, roundTrip/2) })
	both.Wait()
}

// copyLate keeps reading while earlier bytes are on their way, so that their delays do not add up.
func copyLate(to, from *net.TCPConn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	go func() {
		defer close(packets)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.CloseRead()
		}
	}
	_ = to.CloseWrite()
}

// Package publish offers a task's ports outside its network namespace: on the
// host's loopback, where an engine delivers a container's published ports, or on
// a pod's addresses.
package publish

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

const (
	// maxConnections bounds the connections that are relayed at once, over all ports.
	maxConnections = 1024
	dialTimeout    = 10 * time.Second
	// acceptRetry is the pause after an accept that failed for lack of descriptors or memory.
	acceptRetry = 10 * time.Millisecond
)

func loopbacks() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

// Dial connects to an address inside the box.
type Dial func(netip.AddrPort, time.Duration) (*net.TCPConn, error)

// Ports are the listeners of one run.
type Ports struct {
	listeners []listener
	// everywhere says that the ports are not kept to the loopback.
	everywhere bool
}

type listener struct {
	*net.TCPListener
	boxPort uint16
}

// Listen takes the host's ports, on both loopback addresses where there are two.
func Listen(ports []policy.Publish) (*Ports, error) {
	p := new(Ports)
	for _, port := range ports {
		for _, addr := range loopbacks() {
			err := p.listen(addr.AsSlice(), port)
			unavailable := errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)
			if addr.Is6() && unavailable {
				continue
			}
			if err != nil {
				p.Close()
				return nil, cure.With(err, "Choose another port on the host with --publish HOSTPORT:%d", port.Box)
			}
		}
	}
	return p, nil
}

// ListenEverywhere is Listen on every address, for a namespace in which an
// engine's own port mappings arrive.
func ListenEverywhere(ports []policy.Publish) (*Ports, error) {
	p := &Ports{everywhere: true}
	for _, port := range ports {
		if err := p.listen(nil, port); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// ListenBeside takes more ports, on the addresses where p has its own.
func (p *Ports) ListenBeside(ports []policy.Publish) (*Ports, error) {
	if p.everywhere {
		return ListenEverywhere(ports)
	}
	return Listen(ports)
}

func (p *Ports) listen(ip net.IP, port policy.Publish) error {
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: int(port.Host)})
	if err != nil {
		return fmt.Errorf("cannot publish port %d: %w", port.Host, err)
	}
	p.listeners = append(p.listeners, listener{socket, port.Box})
	return nil
}

// Limits bounds the connections that are relayed at once, over all the Ports that share it.
type Limits struct {
	slots chan struct{}
}

// NewLimits returns limits of which nothing is used yet.
func NewLimits() Limits { return limitTo(maxConnections) }

func limitTo(connections int) Limits { return Limits{slots: make(chan struct{}, connections)} }

// Serve starts relaying. A connection ends when the box does.
func (p *Ports) Serve(dial Dial, limits Limits) {
	for _, l := range p.listeners {
		go limits.serve(l.TCPListener, func(outside *net.TCPConn) { forward(outside, l.boxPort, dial) })
	}
}

// serve takes a slot only once it has a connection, or idle ports would hold
// them all. While none is free, later connections wait in the kernel's queue.
func (l Limits) serve(listener *net.TCPListener, handle func(*net.TCPConn)) {
	for {
		client, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptRetry)
			continue
		}
		l.slots <- struct{}{}
		go func() {
			handle(client)
			<-l.slots
		}()
	}
}

// Close frees the host's ports.
func (p *Ports) Close() {
	for _, l := range p.listeners {
		l.Close()
	}
}

// forward tries both loopbacks, because a server on "localhost" may have bound either.
func forward(outside *net.TCPConn, port uint16, dial Dial) {
	for _, addr := range loopbacks() {
		inside, err := dial(netip.AddrPortFrom(addr, port), dialTimeout)
		if err == nil {
			relay(outside, inside)
			return
		}
	}
	reset(outside)
}

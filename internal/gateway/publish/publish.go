// Package publish offers ports of the box on the host's loopback.
package publish

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

const (
	maxConnections = 1024
	dialTimeout    = 10 * time.Second
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// Dial connects to an address inside the box.
type Dial func(netip.AddrPort, time.Duration) (*net.TCPConn, error)

// Ports are the listeners of one run.
type Ports struct {
	listeners map[*net.TCPListener]uint16 // to the box's port
}

// Listen takes the host's ports, on both loopback addresses where there are two.
func Listen(ports []policy.Publish) (*Ports, error) {
	p := &Ports{listeners: make(map[*net.TCPListener]uint16)}
	for _, port := range ports {
		for _, addr := range loopbacks {
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port.Host)))
			if addr.Is6() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)) {
				continue
			}
			if err != nil {
				p.Close()
				return nil, cure.With(fmt.Errorf("cannot publish port %d: %w", port.Host, err),
					"Choose another port on the host with --publish HOSTPORT:%d", port.Box)
			}
			p.listeners[listener] = port.Box
		}
	}
	return p, nil
}

// Serve starts relaying. A connection ends when the box does.
func (p *Ports) Serve(dial Dial) {
	slots := make(chan struct{}, maxConnections)
	for listener, port := range p.listeners {
		go func() {
			for {
				slots <- struct{}{}
				outside, err := listener.AcceptTCP()
				if errors.Is(err, net.ErrClosed) {
					return
				}
				if err != nil {
					<-slots
					time.Sleep(10 * time.Millisecond)
					continue
				}
				go func() {
					forward(outside, port, dial)
					<-slots
				}()
			}
		}()
	}
}

// Close frees the host's ports.
func (p *Ports) Close() {
	for listener := range p.listeners {
		listener.Close()
	}
}

// forward tries both loopbacks, because a server on "localhost" may have bound either.
func forward(outside *net.TCPConn, port uint16, dial Dial) {
	for _, addr := range loopbacks {
		inside, err := dial(netip.AddrPortFrom(addr, port), dialTimeout)
		if err != nil {
			continue
		}
		var copies sync.WaitGroup
		copies.Go(func() { pass(inside, outside) })
		pass(outside, inside)
		copies.Wait()
		inside.Close()
		outside.Close()
		return
	}
	reset(outside)
}

// pass hides the types from io.Copy, which would pin two pipes for each idle connection.
func pass(dst, src *net.TCPConn) {
	if _, err := io.Copy(struct{ io.Writer }{dst}, struct{ io.Reader }{src}); err != nil {
		reset(dst)
		reset(src)
		return
	}
	_ = dst.CloseWrite() // a failure shows in the other direction
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}

package netns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
)

// ListenOnLocalhost takes a port of the namespace's 127.0.0.1 and ::1, so a task
// that binds it finds it in use. StopListening and Close cover these listeners too.
func (c *Client) ListenOnLocalhost(port uint16) ([]*net.TCPListener, error) {
	var listeners []*net.TCPListener
	for _, localhost := range c.localhostAddrs() {
		addr := netip.AddrPortFrom(localhost, port)
		listener, err := c.listen(addr)
		if err != nil {
			return nil, fmt.Errorf("listen on %s in the box: %w", addr, err)
		}
		c.localhost = append(c.localhost, listener)
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

// localhostAddrs has another address for a guest, whose init relays its own localhost there.
func (c *Client) localhostAddrs() []netip.Addr {
	if c.hasGuest {
		return []netip.Addr{GuestLocalhost()}
	}
	return []netip.Addr{ipv4().localhost, ipv6().localhost}[:len(c.Proxy)]
}

func (c *Client) listen(addr netip.AddrPort) (*net.TCPListener, error) {
	socket, err := c.newSocket(context.Background(), addr.Addr(), opSocket4, opSocket6)
	if err != nil {
		return nil, err
	}
	return listenOn(socket, addr)
}

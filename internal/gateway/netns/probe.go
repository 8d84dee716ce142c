package netns

import (
	"fmt"
	"net"
	"net/netip"
	"time"
)

const probeTimeout = 5 * time.Second

// ProbeTargets returns what a process inside should connect to, one for each
// family, to show that its connections end at the proxy's listeners.
func (c *Client) ProbeTargets() []netip.AddrPort {
	// These addresses are reserved for documentation.
	targets := []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:9"), netip.MustParseAddrPort("[2001:db8::1]:9")}
	return targets[:len(c.Proxy)]
}

// ConfirmProbes accepts those connections. Call it before the listeners are served.
func (c *Client) ConfirmProbes() error {
	for i, target := range c.ProbeTargets() {
		if err := confirmProbe(c.Proxy[i], target); err != nil {
			return err
		}
	}
	return nil
}

func confirmProbe(listener *net.TCPListener, target netip.AddrPort) error {
	if err := listener.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
		return err
	}
	conn, err := listener.AcceptTCP()
	if err != nil {
		return fmt.Errorf("a probe to %s did not reach the proxy: %w", target, err)
	}
	defer conn.Close()
	local, _ := conn.LocalAddr().(*net.TCPAddr)
	if local.AddrPort() != target {
		return fmt.Errorf("a probe to %s arrived as %s", target, local)
	}
	return listener.SetDeadline(time.Time{})
}

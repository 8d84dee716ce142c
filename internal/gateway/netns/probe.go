package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// probeTargets are documentation addresses; in the box nothing can reach them.
var probeTargets = []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:9"), netip.MustParseAddrPort("[2001:db8::1]:9")}

const probeTimeout = 5 * time.Second

// ProbeTargets returns what a process inside should connect to, one for each
// family, to show that its connections end at the proxy's listeners.
func (c *Client) ProbeTargets() []netip.AddrPort { return probeTargets[:len(c.Proxy)] }

// ConfirmProbes accepts those connections. Call it before the listeners are served.
func (c *Client) ConfirmProbes() error {
	for i, target := range c.ProbeTargets() {
		listener := c.Proxy[i]
		if err := listener.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
			return err
		}
		conn, err := listener.AcceptTCP()
		if err != nil {
			return fmt.Errorf("a probe to %s did not reach the proxy: %w", target, err)
		}
		local, _ := conn.LocalAddr().(*net.TCPAddr)
		if err := errors.Join(conn.Close(), listener.SetDeadline(time.Time{})); err != nil {
			return err
		}
		if local.AddrPort() != target {
			return fmt.Errorf("a probe to %s arrived as %s", target, local)
		}
	}
	return nil
}

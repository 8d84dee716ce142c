package guest

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/gateway/netns"
)

// Dial is a publish.Dial. It connects to an address as a program in the guest would.
func (c *Client) Dial(target netip.AddrPort, timeout time.Duration) (*net.TCPConn, error) {
	conn, err := c.config.Dial(netip.AddrPortFrom(netns.GuestAddrs()[0], RelayPort), timeout)
	if err != nil {
		return nil, err
	}
	err = errors.Join(conn.SetDeadline(time.Now().Add(timeout)), Send(conn, target))
	if err == nil {
		_, err = Receive[Reply](conn, MaxReply)
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// AddLocalhostPort makes a port of the guest's localhost lead to the same port of the box's.
func (c *Client) AddLocalhostPort(port uint16) error {
	_, err := c.ask(Call{LocalhostPort: port})
	return err
}

// relayAgent joins the guest's connections to the host's ssh agent, since a Unix socket does not cross into a guest.
func (c *Client) relayAgent() {
	const maxConnections = 64
	slots := make(chan struct{}, maxConnections)
	for {
		slots <- struct{}{}
		group, err := c.call(Call{AcceptAgent: true}, 1)
		if err != nil {
			return
		}
		if _, err := c.receive(group[0]); err != nil {
			return
		}
		go func() {
			c.joinAgent(group[0])
			<-slots
		}()
	}
}

func (c *Client) joinAgent(stream *mux.Stream) {
	agent, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: c.config.SSHAgent})
	if err != nil {
		stream.Close()
		return
	}
	mux.Join(stream, agent)
}

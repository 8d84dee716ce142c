package guest

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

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

// addLocalhostPort makes a port of the guest's localhost lead to the same port of the box's.
func (c *Client) addLocalhostPort(port uint16) error {
	_, err := c.ask(Call{LocalhostPort: port})
	return err
}

// startAgentRelay pins the agent's socket before there is a task, which might make its path lead to another socket.
func (c *Client) startAgentRelay() error {
	if c.config.SSHAgent == "" {
		return nil
	}
	socket, err := os.OpenFile(c.config.SSHAgent, unix.O_PATH, 0)
	if err != nil {
		return fmt.Errorf("relay the ssh agent: %w", err)
	}
	go c.relayAgent(socket)
	return nil
}

// relayAgent joins the guest's connections to the host's ssh agent, since a Unix socket does not cross into a guest.
func (c *Client) relayAgent(socket *os.File) {
	var joins sync.WaitGroup
	defer socket.Close()
	defer joins.Wait()
	pinned := &net.UnixAddr{Name: fmt.Sprint("/proc/self/fd/", socket.Fd())}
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
		joins.Go(func() {
			joinAgent(group[0], pinned)
			<-slots
		})
	}
}

func joinAgent(stream *mux.Stream, address *net.UnixAddr) {
	agent, err := net.DialUnix("unix", nil, address)
	if err != nil {
		stream.Close()
		return
	}
	mux.Join(stream, agent)
}

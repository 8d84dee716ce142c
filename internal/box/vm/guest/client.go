package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
)

// Config describes a guest.
type Config struct {
	// Root makes the task root, on a throwaway system. Otherwise it has UID and GID.
	Root     bool
	UID, GID int
	Hostname string
	// Mounts are those of the box whose files the guest sees.
	Mounts         []layout.Mount
	IPv6           bool
	LocalhostPorts []uint16
	// SSHAgent is the path of the host's agent, or "".
	SSHAgent string
	// Dial connects to an address of the guest's.
	Dial func(netip.AddrPort, time.Duration) (*net.TCPConn, error)
}

// Client is the host's end of a guest that is ready for a task. It must be closed.
type Client struct {
	config  Config
	session *mux.Session
	release string
	finder  finder
}

// Connect takes over the port, and returns when the guest has its files and its network.
func Connect(ctx context.Context, port io.ReadWriteCloser, config Config) (*Client, error) {
	stopClosing := context.AfterFunc(ctx, func() { port.Close() })
	defer stopClosing()
	c, err := connect(port, config)
	if err != nil {
		port.Close()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, err
	}
	if err := c.startAgentRelay(); err != nil {
		c.Close()
		return nil, err
	}
	go c.keepHeartbeat(heartbeatInterval, heartbeatPatience)
	return c, nil
}

func connect(port io.ReadWriteCloser, config Config) (*Client, error) {
	greeting := make([]byte, len(Greeting))
	if _, err := io.ReadFull(port, greeting); err != nil {
		return nil, mux.ErrLost
	}
	if string(greeting) != Greeting {
		return nil, blame(mux.ErrMalformed)
	}
	c := &Client{config: config, session: mux.Host(port), finder: newFinder()}
	reply, err := c.ask(Call{Setup: config.setup()})
	if err != nil {
		return nil, err
	}
	const maxRelease = 64
	c.release = safetext.Escape(safetext.Clip(reply.Release, maxRelease))
	for _, port := range config.LocalhostPorts {
		if err := c.addLocalhostPort(port); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c Config) setup() *Setup {
	setup := &Setup{
		Time: time.Now(), Hostname: c.Hostname, UID: c.UID, GID: c.GID, Umask: umask(),
		IPv6: c.IPv6, Root: c.Root, SSHAgent: wire.Text(c.SSHAgent),
	}
	for _, m := range c.Mounts {
		if passesOverlay(m) {
			setup.Through = append(setup.Through, wire.Text(m.Path))
		}
	}
	return setup
}

// passesOverlay is true for a write grant, and for a throwaway folder from which the task's work is kept.
// It is also true for a read grant, where a write must fail, and not seem to work and then be thrown away.
func passesOverlay(m layout.Mount) bool {
	isReadGrant := m.Kind == layout.ReadOnly && m.Source == m.Path
	isTemporary := m.Source == "" || filepath.Base(m.Source) == string(throwaway.Temporary(m.Path))
	return m.Kind == layout.Writable || isReadGrant || m.Kind == layout.Empty && !isTemporary
}

// umask reads /proc, since the system call would change the mask under the other threads.
func umask() int {
	const private = 0o077
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	mask, err := strconv.ParseUint(digits, 8, 9)
	if err != nil {
		return private
	}
	return int(mask)
}

// call opens a group of streams, and sends a Call on the first.
func (c *Client) call(call Call, streams int) ([]*mux.Stream, error) {
	group, err := c.session.Open(streams)
	if err != nil {
		return nil, blame(err)
	}
	if err := Send(group[0], call); err != nil {
		closeAll(group)
		return nil, blame(err)
	}
	return group, nil
}

func closeAll(group []*mux.Stream) {
	for _, stream := range group {
		stream.Close()
	}
}

// ask makes a call that has one reply.
func (c *Client) ask(call Call) (Reply, error) {
	group, err := c.call(call, 1)
	if err != nil {
		return Reply{}, err
	}
	defer closeAll(group)
	reply, err := c.receive(group[0])
	if err == nil && reply.Error != "" {
		err = fmt.Errorf("the guest says: %s", safetext.Escape(reply.Error))
	}
	return reply, err
}

// receive reads a reply. If init gives none, or a bad one, the guest is given up.
func (c *Client) receive(stream *mux.Stream) (Reply, error) {
	reply, err := Receive[Reply](stream, MaxReply)
	switch {
	case err == nil:
		return reply, nil
	case errors.Is(err, net.ErrClosed):
		return Reply{}, err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("%w: it ends early", mux.ErrMalformed)
	}
	return Reply{}, c.fail(err)
}

// fail gives the guest up, and returns the first reason for which that was done.
func (c *Client) fail(cause error) error {
	c.session.Fail(cause)
	return blame(c.session.Err())
}

func blame(err error) error {
	if errors.Is(err, mux.ErrMalformed) {
		return fmt.Errorf("the guest sent a %w", err)
	}
	return err
}

// Layers returns what the guest says of itself. Nothing on the host can confirm it.
func (c *Client) Layers() []record.Layer {
	account := fmt.Sprintf("uid %d, without privileges", c.config.UID)
	if c.config.Root {
		account = "root, on a throwaway system"
	}
	detail := fmt.Sprintf("only the guest's word: it runs Linux %s, the task is %s, and it names the processes in the record", c.release, account)
	return []record.Layer{{Name: "guest", Enforced: true, Detail: detail}}
}

// Wait returns when the guest has been given up, and says why. After Close, that is net.ErrClosed.
func (c *Client) Wait() error {
	<-c.session.Done()
	return blame(c.session.Err())
}

// Close closes the port.
func (c *Client) Close() { c.session.Fail(net.ErrClosed) }

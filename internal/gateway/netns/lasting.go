package netns

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/postern/postern/internal/sys/wire"
)

// In a pod, the Holder and the Client are restarted apart. Both have the sockets, and
// whichever lives on passes them to the other's successor. So the listeners never
// close, and the rules, which hold the counters, are never loaded again.

// lasting is what a Client needs to outlive its Holder.
type lasting struct {
	// copies are the sockets, in the order of opSockets.
	copies []int
	// resumed is closed when the next Holder has come. Client.mu guards it.
	resumed chan struct{}
	closed  chan struct{}
}

func (l *lasting) close() {
	close(l.closed)
	closeAll(l.copies)
}

// awayError says that a lasting Client has lost its Holder.
type awayError struct {
	resumed <-chan struct{}
}

func (*awayError) Error() string { return "the node agent is away" }

// IsAway reports whether an error says that a lasting Client has lost its Holder.
func IsAway(err error) bool {
	_, away := errors.AsType[*awayError](err)
	return away
}

// ConnectLasting is Connect for a Holder from InstallInPod or Adopt. If that goes away,
// the sockets go on working, and whoever needs a new one waits for Resume.
func ConnectLasting(socket wire.Socket) (*Client, error) {
	c, err := newClient(socket, &lasting{resumed: make(chan struct{}), closed: make(chan struct{})})
	if err != nil {
		return nil, err
	}
	if err := c.takeOver(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// takeOver counts from where the last Client stopped, so that what was dropped in between is reported, and nothing twice.
func (c *Client) takeOver() error {
	handover, _, err := c.request(opHandover)
	if err != nil {
		return err
	}
	if len(handover.Drops) != len(c.lasting.copies) {
		return fmt.Errorf("the node agent sent %d counts for %d sockets", len(handover.Drops), len(c.lasting.copies))
	}
	c.baseline = handover
	c.logDropsBefore = handover.Drops[logSocket]
	for family, queries := range c.DNSPackets {
		drops := handover.Drops[sharedSockets+family*socketsPerFamily:]
		c.listenerDropsBefore += drops[proxySocket] + drops[dnsStreamSocket]
		queries.lastDrops = drops[dnsQuerySocket]
	}
	if handover.Gap {
		c.dropped.Uncounted = errors.New("the last gateway and the node agent were both down, and what the pod refused in that time is unknown")
	}
	return nil
}

// Lent returns a lasting Client's sockets, for Adopt. They stay the Client's.
func (c *Client) Lent() []int { return c.lasting.copies }

// Resume takes over a socket that leads to a lasting Client's next Holder. It must not run at the same time as Close.
func (c *Client) Resume(socket wire.Socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn.Close()
	c.conn = wire.New[operation, response](socket)
	close(c.lasting.resumed)
	c.lasting.resumed = make(chan struct{})
}

// lost returns the error for a request that got no answer. The caller holds mu.
func (c *Client) lost(cause error) error {
	if c.lasting == nil || !wire.IsGone(cause) {
		return cause
	}
	return &awayError{resumed: c.lasting.resumed}
}

// requestPatiently asks each next Holder again, until ctx ends or the Client is closed.
func (c *Client) requestPatiently(ctx context.Context, op operation) ([]*os.File, error) {
	for {
		_, files, err := c.request(op)
		away, isAway := errors.AsType[*awayError](err)
		if !isAway {
			return files, err
		}
		select {
		case <-away.resumed:
		case <-c.lasting.closed:
			return nil, err
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// hasLogOverflowed is always false for a Client that is not lasting, whose counters make up for every overflow.
func (c *Client) hasLogOverflowed() bool {
	if c.lasting == nil {
		return false
	}
	drops, _ := socketDrops(c.Log) // The other sockets have reported such an error.
	return drops != c.logDropsBefore
}

// noteBacklog is for a Client that has read packets from before its baseline. Refused then makes up for too few.
func (c *Client) noteBacklog() {
	if c.baseline.Backlog && c.hasLogOverflowed() {
		c.dropped.Uncounted = errors.New("the log of refused packets overflowed, and the last gateway had left some unread")
	}
}

// noteUnreadCounters is for a run that ends without a Holder. Refused then cannot make up for what Log has dropped.
func (c *Client) noteUnreadCounters() {
	if !c.hasLogOverflowed() {
		return
	}
	if _, _, err := c.request(opCounters); err != nil {
		c.dropped.Uncounted = fmt.Errorf("the log of refused packets overflowed, and the lost ones cannot be counted: %w", err)
	}
}

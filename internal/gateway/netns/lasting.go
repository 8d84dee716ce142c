package netns

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/google/nftables"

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

func isAway(err error) bool {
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
	if err := c.discountEarlierDrops(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// discountEarlierDrops keeps what an earlier Client has reported from being counted again.
func (c *Client) discountEarlierDrops() error {
	c.addQueryDrops()
	c.listenerDropsBefore = c.listenerDrops()
	c.logDropsBefore, _ = socketDrops(c.Log) // The others have failed too in that case.
	c.dropped.Queries = 0
	reply, _, err := c.request(opUnanswered)
	c.baseline.Unanswered = reply.Unanswered
	return err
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

// noteUnreadCounters is for a run that ends without a Holder. Refused then cannot make up for what Log has dropped.
func (c *Client) noteUnreadCounters() {
	if c.lasting == nil {
		return
	}
	drops, _ := socketDrops(c.Log) // The listeners have reported such an error.
	if drops == c.logDropsBefore {
		return
	}
	if _, _, err := c.request(opCounters); err != nil {
		c.dropped.Uncounted = fmt.Errorf("the log of refused packets overflowed, and the lost ones cannot be counted: %w", err)
	}
}

// Adopt is InstallInPod for a namespace whose Client has outlived its Holder. It copies the sockets from Client.Lent.
func Adopt(outside *Namespace, lent []*os.File) (*Holder, error) {
	nft, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, err
	}
	h := &Holder{outside: outside, nft: nft}
	h.fds, err = duplicateAll(lent)
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

package dnsguard

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
)

// miekg/dns's Server is not used: it drops some messages unseen, and starts a
// goroutine for every datagram.

// maxUnfinished is how many refused queries may wait for their processes to be found. Then reading waits too.
const maxUnfinished = 64

// PacketConn carries queries over UDP, whatever address they were sent to.
type PacketConn interface {
	// ReadQuery returns an error that wraps net.ErrClosed when no more will come.
	ReadQuery(buffer []byte) (int, event.Flow, error)
	// WriteReply sends a reply that appears to come from the query's destination.
	// It must be safe for concurrent use, and must not keep reply.
	WriteReply(reply []byte, query event.Flow) error
}

// ServePackets answers queries until conn is closed. Several calls may share a conn.
func (g *Guard) ServePackets(conn PacketConn) {
	ctx, stopAsking := context.WithCancel(context.Background())
	s := &packetServer{
		Guard:      g,
		conn:       conn,
		limits:     cmp.Or(g.Limits, NewLimits()),
		message:    make([]byte, dns.MaxMsgSize),
		buffer:     make([]byte, ednsSize),
		unfinished: make(chan *exchange, maxUnfinished),
	}
	s.helpers.Go(func() {
		for x := range s.unfinished {
			s.finishAside(ctx, x)
		}
	})
	for closed := false; !closed; {
		closed = s.serveOne(ctx)
	}
	stopAsking()
	close(s.unfinished)
	s.helpers.Wait()
}

// packetServer is one call of ServePackets. It answers allowed lookups at once,
// and leaves what takes time to helpers, so that those lookups go on meanwhile.
type packetServer struct {
	*Guard
	conn            PacketConn
	limits          *Limits
	message, buffer []byte // for the query at hand, and for its reply
	repeats         repeats

	// unfinished has the exchanges whose events must name a process.
	unfinished chan *exchange
	// helpers are the reader of unfinished, and one goroutine for each lookup
	// that goes outside. The limit on the rate of those bounds their number.
	helpers sync.WaitGroup
}

func (s *packetServer) serveOne(ctx context.Context) (closed bool) {
	defer s.survivePanic()
	n, flow, err := s.conn.ReadQuery(s.message)
	if errors.Is(err, net.ErrClosed) {
		return true
	}
	if err != nil {
		time.Sleep(retryDelay)
		return false
	}
	s.serveQuery(ctx, s.message[:n], flow)
	return false
}

func (s *packetServer) serveQuery(ctx context.Context, query []byte, flow event.Flow) {
	if known := s.repeats.find(s.Rules(), query); known != nil {
		s.record(known.event, flow)
		s.send(known.reply, flow)
		return
	}
	x := s.begin(query, flow, s.limits)
	switch {
	case x == nil:
	case x.fetch != nil:
		s.helpers.Go(func() { s.finishAside(ctx, x) })
	case x.event.Reason != "":
		s.unfinished <- x
	default:
		reply := s.finish(ctx, x, s.buffer)
		s.repeats.keep(query, reply, x.event)
		s.send(reply, flow)
	}
}

// finishAside runs in a helper.
func (s *packetServer) finishAside(ctx context.Context, x *exchange) {
	defer s.survivePanic()
	s.send(s.finish(ctx, x, nil), x.flow)
}

func (s *packetServer) send(reply []byte, query event.Flow) {
	if reply != nil {
		_ = s.conn.WriteReply(reply, query) // as with any lost datagram, the client asks again
	}
}

package dnsguard

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
)

// miekg/dns's Server is not used: it drops some messages unseen, and starts a
// goroutine for every datagram.

const (
	maxStreams        = 256
	streamIdleTimeout = 30 * time.Second
	// lastQueryTimeout lets queries that were sent before the end be recorded.
	lastQueryTimeout = 100 * time.Millisecond
	retryDelay       = 10 * time.Millisecond
)

// PacketConn carries queries over UDP, whatever address they were sent to.
type PacketConn interface {
	// ReadQuery returns an error that wraps net.ErrClosed when no more will come.
	ReadQuery(buffer []byte) (int, event.Flow, error)
	// WriteReply sends a reply that appears to come from the query's destination.
	WriteReply(reply []byte, query event.Flow) error
}

// ServePackets answers one query at a time until conn is closed. Several calls may share a conn.
func (g *Guard) ServePackets(conn PacketConn) {
	message := make([]byte, dns.MaxMsgSize)
	buffer := make([]byte, ednsSize)
	for {
		if closed := g.servePacket(conn, message, buffer); closed {
			return
		}
	}
}

// servePacket reads one query into message, and builds its reply in buffer.
func (g *Guard) servePacket(conn PacketConn, message, buffer []byte) (closed bool) {
	defer g.survivePanic()
	n, flow, err := conn.ReadQuery(message)
	if errors.Is(err, net.ErrClosed) {
		return true
	}
	if err != nil {
		time.Sleep(retryDelay)
		return false
	}
	if reply := g.respond(message[:n], buffer, flow); reply != nil {
		_ = conn.WriteReply(reply, flow) // as with any lost datagram, the client asks again
	}
	return false
}

// Limits bounds the DNS connections over TCP that are open at once, over all the Guards that share it.
type Limits struct {
	streams chan struct{} // one token for each
}

// NewLimits returns limits of which nothing is used yet.
func NewLimits() *Limits { return &Limits{streams: make(chan struct{}, maxStreams)} }

// ServeStreams answers queries over TCP. It returns once the listener is
// closed and its connections have ended.
func (g *Guard) ServeStreams(listener *net.TCPListener) {
	var streams sync.WaitGroup
	ctx, closeStreams := context.WithCancel(context.Background())
	defer closeStreams()
	slots := cmp.Or(g.Limits, NewLimits()).streams
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		select {
		case slots <- struct{}{}:
			streams.Go(func() {
				g.serveStream(ctx, conn)
				<-slots
			})
		default:
			g.refuseStream(conn)
		}
	}
	deadline := time.AfterFunc(lastQueryTimeout, closeStreams)
	streams.Wait()
	deadline.Stop()
}

func (g *Guard) refuseStream(conn *net.TCPConn) {
	defer conn.Close()
	defer g.survivePanic()
	g.record(denial(event.Limit, fmt.Sprintf("more than %d open DNS connections", maxStreams)), flowOf(conn))
}

// serveStream answers until the client is done or idle, or ctx ends.
func (g *Guard) serveStream(ctx context.Context, conn *net.TCPConn) {
	defer conn.Close()
	defer g.survivePanic()
	unwatch := context.AfterFunc(ctx, func() { conn.Close() })
	defer unwatch()
	flow := flowOf(conn)
	for conn.SetDeadline(time.Now().Add(streamIdleTimeout)) == nil {
		var length [2]byte
		n, err := io.ReadFull(conn, length[:])
		if n == 0 {
			return
		}
		message := make([]byte, binary.BigEndian.Uint16(length[:]))
		if err == nil {
			_, err = io.ReadFull(conn, message)
		}
		if err != nil {
			g.record(denial(event.Malformed, "a DNS message was cut short"), flow)
			return
		}
		reply := g.respond(message, nil, flow)
		if reply == nil {
			return
		}
		binary.BigEndian.PutUint16(length[:], uint16(len(reply)))
		if _, err := conn.Write(append(length[:], reply...)); err != nil {
			return
		}
	}
}

func flowOf(conn *net.TCPConn) event.Flow {
	return event.Flow{Proto: event.TCP, Source: addrPort(conn.RemoteAddr()), Destination: addrPort(conn.LocalAddr())}
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return tcp.AddrPort()
}

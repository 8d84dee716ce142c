package dnsguard

import (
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
	message, buffer := make([]byte, dns.MaxMsgSize), make([]byte, ednsSize)
	for {
		n, flow, err := conn.ReadQuery(message)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		if reply := g.respond(message[:n], buffer, flow); reply != nil {
			_ = conn.WriteReply(reply, flow) // as with any lost datagram, the client asks again
		}
	}
}

// ServeStreams answers queries over TCP. It returns once the listener is
// closed and its connections have ended.
func (g *Guard) ServeStreams(listener *net.TCPListener) {
	var streams sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	slots := make(chan struct{}, maxStreams)
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			defer time.AfterFunc(lastQueryTimeout, cancel).Stop()
			streams.Wait()
			return
		}
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		flow := event.Flow{Proto: event.TCP, Source: addrPort(conn.RemoteAddr()), Destination: addrPort(conn.LocalAddr())}
		select {
		case slots <- struct{}{}:
			streams.Go(func() {
				defer func() { <-slots }()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				defer conn.Close()
				g.serveStream(conn, flow)
			})
		default:
			e := malformed(fmt.Sprintf("more than %d open DNS connections", maxStreams))
			e.Reason = event.Limit
			g.record(e, flow)
			conn.Close()
		}
	}
}

func (g *Guard) serveStream(conn *net.TCPConn, flow event.Flow) {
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
			g.record(malformed("a DNS message was cut short"), flow)
			return
		}
		reply := g.respond(message, nil, flow)
		if reply == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return tcp.AddrPort()
}

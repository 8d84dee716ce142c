package guestinit

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/gateway/netns"
)

// acceptRetry is the pause after an accept that failed for lack of descriptors or memory.
const acceptRetry = 10 * time.Millisecond

// serveTCP takes a port for the rest of the guest's life.
func serveTCP(addr netip.AddrPort, handle func(*net.TCPConn)) error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				time.Sleep(acceptRetry)
				continue
			}
			go handle(conn)
		}
	}()
	return nil
}

// relayPublished lets the host reach the guest's localhost, as guest.RelayPort describes.
func (s *server) relayPublished() error {
	return serveTCP(netip.AddrPortFrom(netns.GuestAddrs()[0], guest.RelayPort), func(outside *net.TCPConn) {
		defer outside.Close()
		target, err := guest.Receive[netip.AddrPort](outside, guest.MaxReply)
		if err != nil {
			return
		}
		inside, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(target))
		if err != nil {
			return
		}
		_ = guest.Send(outside, guest.Reply{}) // Join notices a failure
		mux.Join(outside, inside)
	})
}

// relayLocalhost passes a port of the guest's localhost on to the box's, where the proxy listens.
func (s *server) relayLocalhost(port uint16) error {
	proxy := net.TCPAddrFromAddrPort(netip.AddrPortFrom(netns.GuestLocalhost(), port))
	relay := func(inside *net.TCPConn) {
		outside, err := net.DialTCP("tcp", nil, proxy)
		if err != nil {
			mux.Abort(inside)
			return
		}
		source := addrPort(outside.LocalAddr())
		s.relayed.Store(source, event.Flow{Proto: event.TCP, Source: addrPort(inside.RemoteAddr()), Destination: addrPort(inside.LocalAddr())})
		defer s.relayed.Delete(source)
		mux.Join(inside, outside)
	}
	return errors.Join(
		serveTCP(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port), relay),
		serveTCP(netip.AddrPortFrom(netip.IPv6Loopback(), port), relay))
}

func addrPort(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String()) // a TCP address always parses
	return parsed
}

// listenAsAgent covers the host's socket, which the guest sees but cannot connect to, with one of its own.
func (s *server) listenAsAgent() (err error) {
	if s.setup.SSHAgent == "" {
		return nil
	}
	const path = ownDir + "/ssh-agent"
	s.agent, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err == nil {
		err = errors.Join(os.Chmod(path, 0o666), mountAll([]mount{bind(path, string(s.setup.SSHAgent))}))
	}
	if err != nil {
		return fmt.Errorf("relay the ssh agent: %w", err)
	}
	return nil
}

func (s *server) acceptAgent(stream *mux.Stream) {
	conn, err := s.agent.AcceptUnix()
	for err != nil {
		time.Sleep(acceptRetry)
		conn, err = s.agent.AcceptUnix()
	}
	send(stream, guest.Reply{})
	mux.Join(stream, conn)
}

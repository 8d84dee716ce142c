package keeper

import (
	"net"
	"net/netip"
	"time"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
)

// relayPorts listens where the engine delivers a container's published ports,
// for as long as the keeper lives. It connects to the container's former
// address, so a server bound to its localhost stays private, as it was.
func relayPorts(uplinks *netns.Uplinks, ports Ports) error {
	addrs := uplinks.Addrs()
	if len(addrs) == 0 {
		return nil
	}
	r := relay{inside: uplinks.Inside, server: addrs[0]}
	return uplinks.Outside.Do(func() error {
		if err := r.listenTCP(ports.TCP); err != nil {
			return err
		}
		return r.listenUDP(ports.UDP)
	})
}

// relay passes traffic from the calling thread's namespace to a server in the container.
type relay struct {
	inside *netns.Namespace
	server netip.Addr
}

func (r relay) listenTCP(ports []uint16) error {
	var mappings []policy.Publish
	for _, port := range ports {
		mappings = append(mappings, policy.Publish{Host: port, Box: port})
	}
	listeners, err := publish.ListenEverywhere(mappings)
	if err != nil {
		return err
	}
	listeners.Serve(func(to netip.AddrPort, timeout time.Duration) (*net.TCPConn, error) {
		return dialIn[*net.TCPConn](r.inside, "tcp", netip.AddrPortFrom(r.server, to.Port()), timeout)
	}, publish.NewLimits())
	return nil
}

func (r relay) listenUDP(ports []uint16) error {
	for _, port := range ports {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: int(port)})
		if err != nil {
			return err
		}
		go publish.RelayDatagrams(socket, func() (*net.UDPConn, error) {
			return dialIn[*net.UDPConn](r.inside, "udp", netip.AddrPortFrom(r.server, port), 0)
		})
	}
	return nil
}

func dialIn[Conn net.Conn](ns *netns.Namespace, network string, to netip.AddrPort, timeout time.Duration) (Conn, error) {
	var conn Conn
	err := ns.Do(func() error {
		dialled, err := net.DialTimeout(network, to.String(), timeout)
		conn, _ = dialled.(Conn)
		return err
	})
	return conn, err
}

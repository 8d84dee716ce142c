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
	inside, server := uplinks.Inside, addrs[0]
	return uplinks.Outside.Do(func() error {
		var streams []policy.Publish
		for _, port := range ports.TCP {
			streams = append(streams, policy.Publish{Host: port, Box: port})
		}
		listeners, err := publish.ListenEverywhere(streams)
		if err != nil {
			return err
		}
		listeners.Serve(func(to netip.AddrPort, timeout time.Duration) (*net.TCPConn, error) {
			return dialIn[*net.TCPConn](inside, "tcp", netip.AddrPortFrom(server, to.Port()), timeout)
		})
		for _, port := range ports.UDP {
			socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: int(port)})
			if err != nil {
				return err
			}
			go publish.RelayDatagrams(socket, func() (*net.UDPConn, error) {
				return dialIn[*net.UDPConn](inside, "udp", netip.AddrPortFrom(server, port), 0)
			})
		}
		return nil
	})
}

func dialIn[Conn net.Conn](ns *netns.Namespace, network string, to netip.AddrPort, timeout time.Duration) (conn Conn, err error) {
	err = ns.Do(func() error {
		dialled, err := net.DialTimeout(network, to.String(), timeout)
		conn, _ = dialled.(Conn)
		return err
	})
	return conn, err
}

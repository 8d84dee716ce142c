// Package netns turns a network namespace into one whose only route leads to
// Postern's sockets, and hands those to a process outside it.
//
// A Holder stays in the namespace; a Client is the supervisor's end. What a
// task can reach is decided by routes.go and rules.go. A container's namespace
// also needs seal.go, and uplinks.go takes its links away.
package netns

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// listenerPorts are the ports of one family's listeners.
type listenerPorts struct{ proxy, dnsStream, dnsQuery uint16 }

// usualPorts are ones that IANA left unassigned, so the task can bind 53, 80 and the rest.
func usualPorts() listenerPorts { return listenerPorts{proxy: 4, dnsStream: 6, dnsQuery: 6} }

// family holds what differs between IPv4 and IPv6. Its addresses own and
// gateway come from ranges that no real destination has (RFC 7335, RFC 4193).
type family struct {
	domain  int
	nfproto byte
	// destinationOffset is where an IP header holds the destination.
	destinationOffset uint32
	// own is the box's address. It is not loopback, so AI_ADDRCONFIG sees a network.
	own netip.Addr
	// aliases are the addresses that a container had before, which stay its own.
	aliases []netip.Addr
	// gateway is where Postern's listeners are bound.
	gateway   netip.Addr
	ports     listenerPorts
	localhost netip.Addr
	loopback  netip.Prefix
}

func ipv4() family {
	return family{
		domain:            unix.AF_INET,
		nfproto:           unix.NFPROTO_IPV4,
		destinationOffset: 16,
		own:               netip.MustParseAddr("192.0.0.2"),
		gateway:           netip.MustParseAddr("192.0.0.1"),
		ports:             usualPorts(),
		localhost:         netip.MustParseAddr("127.0.0.1"),
		loopback:          netip.MustParsePrefix("127.0.0.0/8"),
	}
}

func ipv6() family {
	return family{
		domain:            unix.AF_INET6,
		nfproto:           unix.NFPROTO_IPV6,
		destinationOffset: 24,
		own:               netip.MustParseAddr("fd70:6f73:7465::2"),
		gateway:           netip.MustParseAddr("fd70:6f73:7465::1"),
		ports:             usualPorts(),
		localhost:         netip.IPv6Loopback(),
		loopback:          netip.MustParsePrefix("::1/128"),
	}
}

// Resolver returns the address to put in resolv.conf. Any but 127.0.0.1 and ::1 would do.
func Resolver() netip.Addr { return ipv4().gateway }

// availableFamilies leaves IPv6 out only where the kernel has none, so that nothing can use it.
func availableFamilies() []family {
	if !kernelHasIPv6() {
		return []family{ipv4()}
	}
	return []family{ipv4(), ipv6()}
}

func kernelHasIPv6() bool {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	}
	return !errors.Is(err, unix.EAFNOSUPPORT)
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

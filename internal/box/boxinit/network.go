package boxinit

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file does without the net package; see cmd/postern/early/asinit.

func (o *Observation) readLinks() error {
	return eachRecord(unix.RTM_GETLINK, unix.RTM_NEWLINK, unix.IFLA_IFNAME, func(header, name []byte) {
		// Loading a tunnel module puts a device, which is down, in every namespace.
		const flagsOffset = 8
		if binary.NativeEndian.Uint32(header[flagsOffset:])&unix.IFF_UP != 0 {
			o.Links = append(o.Links, strings.TrimRight(string(name), "\x00"))
		}
	})
}

func (o *Observation) readAddresses() error {
	return eachRecord(unix.RTM_GETADDR, unix.RTM_NEWADDR, unix.IFA_ADDRESS, func(header, value []byte) {
		const bitsOffset = 1
		addr, _ := netip.AddrFromSlice(value)
		o.Addresses = append(o.Addresses, netip.PrefixFrom(addr, int(header[bitsOffset])).String())
	})
}

// eachRecord dumps a routing table of the kernel's, and yields one attribute of each record.
func eachRecord(request int, kind, attribute uint16, yield func(header, value []byte)) error {
	dump, err := syscall.NetlinkRIB(request, unix.AF_UNSPEC)
	if err != nil {
		return os.NewSyscallError("netlink", err)
	}
	messages, err := syscall.ParseNetlinkMessage(dump)
	for _, message := range messages {
		if message.Header.Type != kind {
			continue
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return os.NewSyscallError("netlink", err)
		}
		for _, a := range attributes {
			if a.Attr.Type == attribute {
				yield(message.Data, a.Value)
			}
		}
	}
	return os.NewSyscallError("netlink", err)
}

// probe connects to target and hangs up.
func probe(target netip.AddrPort) error {
	domain, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: target.Addr().As16(), Port: int(target.Port())})
	if target.Addr().Is4() {
		domain, address = unix.AF_INET, &unix.SockaddrInet4{Addr: target.Addr().As4(), Port: int(target.Port())}
	}
	fd, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 5})
	}
	if err == nil {
		// Asked again after a signal, connect goes on waiting for the first attempt.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Connect(fd, address)
		}
	}
	if err != nil {
		return fmt.Errorf("a probe to %s did not connect: %w", target, err)
	}
	return nil
}

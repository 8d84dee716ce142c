package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The pump copies frames between a packet socket and the VMM, and reads only their type.
// The VMM does not get the packet socket itself, which it could bind to another link.

const (
	ethernetHeader = 14
	typeOffset     = 12
	maxFrame       = ethernetHeader + GuestMTU
	// pumpBuffer is asked for on each socket. The kernel grants at most net.core's limits.
	pumpBuffer = 4 << 20
)

// startPump returns the VMM's socket. The pump lasts as long as the process.
func startPump(linkIndex int) (int, error) {
	packets, err := openPacketSocket(linkIndex)
	if err != nil {
		return 0, fmt.Errorf("open a packet socket: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := pair[0], pair[1]
	err = errors.Join(
		unix.SetsockoptInt(packets, unix.SOL_SOCKET, unix.SO_RCVBUF, pumpBuffer),
		unix.SetsockoptInt(ours, unix.SOL_SOCKET, unix.SO_SNDBUF, pumpBuffer),
		unix.SetsockoptInt(theirs, unix.SOL_SOCKET, unix.SO_SNDBUF, pumpBuffer))
	if err != nil {
		return 0, err
	}
	go copyFrames(packets, ours)
	go copyFrames(ours, packets)
	return theirs, nil
}

func openPacketSocket(linkIndex int) (int, error) {
	// With no protocol, the socket receives nothing until it is bound to its link.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return fd, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: linkIndex})
}

// copyFrames waits while the receiver is full. As a wire would, it loses a frame that is malformed.
func copyFrames(to, from int) {
	frame := make([]byte, maxFrame)
	for {
		size, err := unix.Read(from, frame)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return
		}
		if carriesIP(frame[:size]) {
			_, _ = unix.Write(to, frame[:size])
		}
	}
}

// carriesIP keeps a guest from the host kernel's other protocols, whose frames would meet none of the rules.
func carriesIP(frame []byte) bool {
	if len(frame) < ethernetHeader {
		return false
	}
	kind := binary.BigEndian.Uint16(frame[typeOffset:])
	return kind == unix.ETH_P_IP || kind == unix.ETH_P_IPV6
}

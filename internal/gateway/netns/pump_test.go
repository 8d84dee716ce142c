package netns

import (
	"bytes"
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"
)

func TestThePumpPassesOnlyIP(t *testing.T) {
	newPair := func() [2]int {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			unix.Close(pair[0])
			unix.Close(pair[1])
		})
		return pair
	}
	frameOf := func(kind uint16) []byte { return binary.BigEndian.AppendUint16(make([]byte, typeOffset), kind) }
	in, out := newPair(), newPair()
	ipv4, ipv6 := frameOf(unix.ETH_P_IP), frameOf(unix.ETH_P_IPV6)
	for _, frame := range [][]byte{frameOf(unix.ETH_P_ARP), ipv4, ipv4[:ethernetHeader-1], {}, frameOf(unix.ETH_P_8021Q), ipv6} {
		if _, err := unix.Write(in[0], frame); err != nil {
			t.Fatal(err)
		}
	}
	if err := unix.SetNonblock(in[1], true); err != nil { // so that the pump ends after the last frame
		t.Fatal(err)
	}
	copyFrames(out[0], in[1])

	var passed []byte
	buffer := make([]byte, maxFrame)
	for {
		size, _, err := unix.Recvfrom(out[1], buffer, unix.MSG_DONTWAIT)
		if err != nil {
			break
		}
		passed = append(passed, buffer[:size]...)
	}
	if !bytes.Equal(passed, append(ipv4, ipv6...)) {
		t.Errorf("the pump passed %x", passed)
	}
}

package ruleset

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

var errBadIPv4 = errors.New("it ends in a number, but is not an IPv4 address")

// endsInNumber is the URL standard's test for "address, not name". No
// top-level domain is numeric, and clients read such hosts as addresses.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		return strings.TrimLeft(hex, "0123456789abcdef") == ""
	}
	return strings.TrimLeft(last, "0123456789") == ""
}

// parseIPv4 reads one to four decimal, octal or hexadecimal parts, of which
// the last fills all remaining bytes: 127.1, 0x7f000001, 0177.0.0.1.
func parseIPv4(s string) (netip.Addr, error) {
	parts := strings.Split(s, ".")
	if len(parts) > 4 {
		return netip.Addr{}, errBadIPv4
	}
	var value uint64
	for i, part := range parts {
		bits := 8
		if i == len(parts)-1 {
			bits = 32 - 8*i
		}
		n, err := parseIPv4Part(part, bits)
		if err != nil {
			return netip.Addr{}, errBadIPv4
		}
		value = value<<bits | n
	}
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], uint32(value))
	return netip.AddrFrom4(octets), nil
}

func parseIPv4Part(part string, bits int) (uint64, error) {
	if hex, ok := strings.CutPrefix(part, "0x"); ok {
		return strconv.ParseUint("0"+hex, 16, bits)
	}
	if strings.HasPrefix(part, "0") {
		return strconv.ParseUint(part, 8, bits)
	}
	return strconv.ParseUint(part, 10, bits)
}

package ruleset

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Target is a host and a TCP port.
type Target struct {
	Host Host
	Port uint16
}

// ParseTarget reads HOST or HOST:PORT. An IPv6 address needs brackets before a port.
func ParseTarget(s string, defaultPort uint16) (Target, error) {
	hostText, port, err := cutPort(s)
	if err != nil {
		return Target{}, err
	}
	host, err := ParseHost(hostText)
	if err != nil {
		return Target{}, err
	}
	if port == 0 {
		port = defaultPort
	}
	return Target{Host: host, Port: port}, nil
}

// String returns HOST:PORT.
func (t Target) String() string {
	return net.JoinHostPort(t.Host.String(), strconv.Itoa(int(t.Port)))
}

// cutPort splits off a trailing :PORT; the port is 0 if there is none.
func cutPort(s string) (host string, port uint16, err error) {
	colon := strings.LastIndexByte(s, ':')
	if colon < 0 {
		return s, 0, nil
	}
	host = s[:colon]
	if strings.Contains(host, ":") && !strings.ContainsAny(host, "]/") {
		return s, 0, nil // the colon is part of an IPv6 address
	}
	n, err := strconv.ParseUint(s[colon+1:], 10, 16)
	if err != nil || n == 0 {
		return "", 0, fmt.Errorf("the port %.20q is not a number from 1 to 65535", s[colon+1:])
	}
	return host, uint16(n), nil
}

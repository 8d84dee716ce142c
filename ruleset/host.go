package ruleset

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Names that Postern answers itself.
const (
	// HostName stands for the host's loopback, on the granted host ports.
	HostName = "host.postern.internal"
	// ProxyName is the explicit proxy, at ProxyPort.
	ProxyName = "proxy.postern.internal"
	// ProxyPort is the explicit proxy's port.
	ProxyPort = 3128
)

const (
	maxNameLength  = 253
	maxLabelLength = 63
	// maxHostInput leaves room for a longest name written in four-byte runes.
	maxHostInput = 1024
)

// Host is a DNS name or an IP address in canonical form, so two spellings of
// one host are equal under ==.
type Host struct {
	name string
	addr netip.Addr
}

// Underscores and double hyphens occur in real host names, so the strict
// STD3 and hyphen checks are off; checkName has the last word.
var idnaProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// ParseHost reads a name in any case, with or without a trailing dot, in
// Unicode or punycode; or an address, with or without brackets, in any
// spelling that inet_aton accepts. IPv4-mapped addresses become IPv4.
func ParseHost(s string) (Host, error) {
	if len(s) > maxHostInput {
		return Host{}, errors.New("the host is too long")
	}
	if inner, ok := unbracket(s); ok || strings.Contains(s, ":") {
		return parseIPv6(inner)
	}
	name, err := toASCII(s)
	if err != nil {
		return Host{}, err
	}
	name = strings.TrimSuffix(name, ".")
	if err := checkName(name); err != nil {
		return Host{}, err
	}
	if endsInNumber(name) {
		addr, err := parseIPv4(name)
		return Host{addr: addr}, err
	}
	return Host{name: name}, nil
}

// AddrHost returns the Host for an address.
func AddrHost(addr netip.Addr) Host { return Host{addr: addr.Unmap().WithZone("")} }

// Name returns the lower-case ASCII name, or "" for an address.
func (h Host) Name() string { return h.name }

// Addr returns the address, which is invalid for a name.
func (h Host) Addr() netip.Addr { return h.addr }

// String returns the name or the address, without brackets.
func (h Host) String() string {
	if h.addr.IsValid() {
		return h.addr.String()
	}
	return h.name
}

// IsLocalhost reports whether h names the machine of whoever dials it.
func (h Host) IsLocalhost() bool {
	return h.name == "localhost" || strings.HasSuffix(h.name, ".localhost") || reachesLoopback(h.addr)
}

func unbracket(s string) (string, bool) {
	if len(s) >= 2 && s[0] == '[' && s[len(s)-1] == ']' {
		return s[1 : len(s)-1], true
	}
	return s, false
}

func parseIPv6(s string) (Host, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil || !addr.Is6() {
		return Host{}, errors.New("not an IPv6 address")
	}
	if addr.Zone() != "" {
		return Host{}, errors.New("an address cannot have a zone (%)")
	}
	return AddrHost(addr), nil
}

func toASCII(s string) (string, error) {
	if !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(s), nil
	}
	if !utf8.ValidString(s) {
		return "", errors.New("the host is not valid UTF-8")
	}
	ascii, err := idnaProfile.ToASCII(s)
	if err != nil {
		return "", errors.New("not a valid international domain name")
	}
	return ascii, nil
}

func isNameRune(c rune) bool {
	letter := 'a' <= c && c <= 'z'
	digit := '0' <= c && c <= '9'
	return letter || digit || c == '-' || c == '_'
}

func checkName(name string) error {
	if name == "" {
		return errors.New("the host is empty")
	}
	if len(name) > maxNameLength {
		return fmt.Errorf("a name has at most %d characters", maxNameLength)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength {
			return fmt.Errorf("each part between dots needs 1 to %d characters", maxLabelLength)
		}
		for _, c := range label {
			if !isNameRune(c) {
				return fmt.Errorf("a name cannot contain %q", c)
			}
		}
	}
	return nil
}

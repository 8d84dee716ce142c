package policy

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/postern/postern/ruleset"
)

// This file compares the hosts of two patterns.

// portsOf returns the ports that an allow rule opens.
func portsOf(p ruleset.Pattern) []uint16 {
	if p.Port() != 0 {
		return []uint16{p.Port()}
	}
	return []uint16{443, 80}
}

// hostsOf spells a pattern without its port.
func hostsOf(p ruleset.Pattern) string {
	if p.Range().IsValid() {
		return p.Range().String()
	}
	hosts, _, _ := strings.Cut(p.String(), ":")
	return hosts
}

// onPort returns the pattern for p's hosts on one port, or on the usual two for 0.
func onPort(p ruleset.Pattern, port uint16) ruleset.Pattern {
	text := hostsOf(p)
	switch {
	case port == 0:
	case p.Range().Addr().Is6():
		text = fmt.Sprintf("[%s]:%d", text, port)
	default:
		text = fmt.Sprintf("%s:%d", text, port)
	}
	respelt, _ := ruleset.ParsePattern(text) // it is p's own spelling
	return respelt
}

// splitApex returns p's hosts, with "**.name" as the name and "*.name", since different rules may decide about those.
func splitApex(p ruleset.Pattern) []ruleset.Pattern {
	if !strings.HasPrefix(p.String(), "**.") {
		return []ruleset.Pattern{p}
	}
	apex, _ := ruleset.ParsePattern(p.Name())
	below, _ := ruleset.ParsePattern("*." + p.Name())
	return []ruleset.Pattern{apex, below}
}

// covers reports whether wide matches every host of narrow, which is no "**." pattern.
func covers(wide, narrow ruleset.Pattern) bool {
	switch {
	case narrow.Range().IsValid():
		return holds(wide.Range(), narrow.Range())
	case !narrow.IsWildcard():
		host, _ := ruleset.ParseHost(narrow.Name()) // a pattern's name is a valid host
		return wide.MatchesHost(host)
	case hostsOf(wide) == hostsOf(narrow):
		return true
	}
	takesAnyLabel := strings.HasPrefix(wide.String(), "*.") || strings.HasPrefix(wide.String(), "**.")
	return takesAnyLabel && strings.HasSuffix("."+narrow.Name(), "."+wide.Name())
}

// overlaps reports whether two patterns may match one host. Two wildcards in the same label are taken to.
func overlaps(a, b ruleset.Pattern) bool {
	for _, a := range splitApex(a) {
		for _, b := range splitApex(b) {
			sameLabel := a.IsWildcard() && b.IsWildcard() && a.Name() == b.Name()
			if sameLabel || covers(a, b) || covers(b, a) {
				return true
			}
		}
	}
	return false
}

// MayShareHost reports whether two patterns may match one host, on whichever ports.
func MayShareHost(a, b ruleset.Pattern) bool { return overlaps(a, b) }

func holds(wide, narrow netip.Prefix) bool {
	return wide.Contains(narrow.Addr()) && wide.Bits() <= narrow.Bits()
}

package ruleset

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/postern/postern/event"
)

// Config is what a Set is made from.
type Config struct {
	Allow []Rule
	// Deny patterns win over everything, on every port unless they name one.
	Deny []Pattern
	// HostPorts are the ports of the host's loopback that HostName reaches.
	HostPorts []uint16
	// Audit lets through what only the allowlist would refuse.
	Audit bool
	// SyntheticRange holds the resolver's made-up addresses, which are never public.
	SyntheticRange netip.Prefix
	// JudgesBodies says that the caller enforces Git.Push and Rule.GraphQL itself, since
	// a Set sees only methods and paths. Without it, New refuses rules with Git or GraphQL.
	JudgesBodies bool
}

// Set is an immutable policy, safe for concurrent use. The zero Set allows nothing.
type Set struct {
	allow, deny index
	hostPorts   []uint16
	audit       bool
	synthetic   netip.Prefix
}

// New validates and indexes a configuration.
func New(c Config) (*Set, error) {
	for _, rule := range c.Allow {
		if err := rule.Validate(); err != nil {
			return nil, fmt.Errorf("rule %q: %w", rule.Pattern, err)
		}
		if rule.limitsBodies() && !c.JudgesBodies {
			return nil, fmt.Errorf("rule %q: nothing here enforces git or graphql", rule.Pattern)
		}
	}
	if err := checkRawRules(c.Allow); err != nil {
		return nil, err
	}
	deny := make([]Rule, len(c.Deny))
	for i, pattern := range c.Deny {
		if pattern.kind == 0 {
			return nil, errors.New("a deny rule has no host")
		}
		deny[i].Pattern = pattern
	}
	return &Set{
		allow:     newIndex(c.Allow),
		deny:      newIndex(deny),
		hostPorts: slices.Clone(c.HostPorts),
		audit:     c.Audit,
		synthetic: c.SyntheticRange,
	}, nil
}

// Lookup decides a DNS query: a name resolves if any port of it is allowed.
// HostName and ProxyName always resolve, so that a refusal can name the port.
func (s *Set) Lookup(h Host) Decision {
	switch {
	case h.name == "":
		return Refuse(event.Malformed)
	case h.name == HostName || h.name == ProxyName:
		return allow(Pattern{})
	case h.IsLocalhost():
		return Refuse(event.Localhost)
	}
	if d, denied := s.denied(Target{Host: h}); denied {
		return d
	}
	d := s.unlisted(event.NotAllowed)
	for group := range s.allow.covering(h) {
		for i := range group {
			pattern := &group[i].Pattern
			ports := [2]uint16{pattern.port, pattern.port}
			if pattern.port == 0 {
				ports = [2]uint16{443, 80}
			}
			for _, port := range ports {
				refusal, denied := s.denied(Target{Host: h, Port: port})
				if !denied {
					return allow(*pattern)
				}
				if !s.audit {
					d = refusal
				}
			}
		}
	}
	return d
}

// Connect decides a TCP connection, before any name is resolved. Among the
// rules that cover the port, those with the most specific host decide.
func (s *Set) Connect(t Target) Decision {
	d, _ := s.connect(t)
	return d
}

// connect also returns the deciding group, which may hold rules for other ports.
func (s *Set) connect(t Target) (Decision, []Rule) {
	if t.Host == (Host{}) || t.Port == 0 {
		return Refuse(event.Malformed), nil
	}
	if d, denied := s.denied(t); denied {
		return d, nil
	}
	switch {
	case t.Host.name == HostName && slices.Contains(s.hostPorts, t.Port):
		return allow(Pattern{}), nil
	case t.Host.name == HostName || t.Host.name == ProxyName || t.Host.IsLocalhost():
		return Refuse(event.Localhost), nil
	case s.synthetic.Contains(t.Host.addr):
		return s.refuseSynthetic(event.DirectIP), nil
	}
	reason := event.NotAllowed
	if t.Host.addr.IsValid() {
		reason = event.DirectIP
	}
	for group := range s.allow.covering(t.Host) {
		for i := range group {
			if group[i].Pattern.allowsPort(t.Port) {
				return allow(group[i].Pattern), group
			}
			reason = event.Port
		}
	}
	return s.unlisted(reason), nil
}

// Dial decides whether a connection to t may go to addr, which t resolved to.
// own says that addr belongs to the machine that would dial it.
func (s *Set) Dial(t Target, addr netip.Addr, own func(netip.Addr) bool) Decision {
	d, rules := s.connect(t)
	if !d.Allowed() {
		return d
	}
	resolved := AddrHost(addr)
	addr = resolved.addr
	if t.Host.name == HostName && addr.IsLoopback() {
		return d
	}
	if refusal, denied := s.denied(Target{Host: resolved, Port: t.Port}); denied {
		return refusal
	}
	if !addr.IsValid() || reachesLoopback(addr) || t.Host.name == HostName {
		return Refuse(event.PrivateAddress)
	}
	if s.needsNoGrant(addr, own) {
		return d
	}
	// Any other address needs `addresses` on the name's rule, or a rule of its own.
	if listsAddress(rules, t.Port, addr) {
		return d
	}
	if s.Connect(Target{Host: resolved, Port: t.Port}).Verdict == event.Allow {
		return d
	}
	if s.synthetic.Contains(addr) {
		return s.refuseSynthetic(event.PrivateAddress)
	}
	return Refuse(event.PrivateAddress)
}

// ListsAddress reports whether a rule that allows t has addr among its Addresses.
func (s *Set) ListsAddress(t Target, addr netip.Addr) bool {
	_, rules := s.connect(t)
	return listsAddress(rules, t.Port, addr.Unmap())
}

func listsAddress(rules []Rule, port uint16, addr netip.Addr) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool { return rule.Pattern.allowsPort(port) && anyContains(rule.Addresses, addr) })
}

// refuseSynthetic names the synthetic range as what decided, since no rule for an address opens it.
func (s *Set) refuseSynthetic(reason event.Reason) Decision {
	pattern, _ := ParsePattern(s.synthetic.String()) // a range is a pattern
	return Decision{Verdict: event.Deny, Reason: reason, Rule: pattern}
}

// needsNoGrant is true for a public address that does not lead back to this machine.
func (s *Set) needsNoGrant(addr netip.Addr, own func(netip.Addr) bool) bool {
	inner := embedded(addr)
	if !isPublic(addr) || s.synthetic.Contains(inner) {
		return false
	}
	return !own(addr) && !own(inner)
}

// denied applies the deny rules. Port 0 asks about those that cover every port.
func (s *Set) denied(t Target) (Decision, bool) {
	for group := range s.deny.covering(t.Host) {
		for i := range group {
			if group[i].Pattern.deniesPort(t.Port) {
				return Decision{Verdict: event.Deny, Reason: event.DenyRule, Rule: group[i].Pattern}, true
			}
		}
	}
	if inner := embedded(t.Host.addr); inner != t.Host.addr {
		return s.denied(Target{Host: AddrHost(inner), Port: t.Port})
	}
	return Decision{}, false
}

// unlisted is the outcome for what the allowlist does not cover.
func (s *Set) unlisted(reason event.Reason) Decision {
	if s.audit {
		return Decision{Verdict: event.Audit, Reason: reason}
	}
	return Refuse(reason)
}

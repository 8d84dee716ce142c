package dnsguard

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"sync"

	"github.com/postern/postern/ruleset"
)

var errPoolFull = errors.New("too many different names")

// Pool gives each allowed name a synthetic IPv4 address, and never gives one
// out twice. It is safe for concurrent use.
type Pool struct {
	base     uint32
	capacity int

	mu        sync.RWMutex
	names     []ruleset.Host // names[i] has the address base+1+i
	index     map[ruleset.Host]int
	byRule    map[ruleset.Pattern]int // names given out under each open-ended rule
	openEnded int                     // the sum of byRule
	journal   *journal                // nil unless Remember was called
}

// NewPool returns a pool over an IPv4 range of /8 to /24.
func NewPool(prefix netip.Prefix) (*Pool, error) {
	if !prefix.Addr().Is4() || prefix.Bits() < 8 || prefix.Bits() > 24 {
		return nil, errors.New("the synthetic range must be IPv4, from /8 to /24")
	}
	// A wider range would only let the task use more of Postern's memory.
	const maxNames = 1 << 17
	p := &Pool{
		base:     binary.BigEndian.Uint32(prefix.Masked().Addr().AsSlice()),
		capacity: min(1<<(32-prefix.Bits()), maxNames) - 2,
		index:    make(map[ruleset.Host]int),
		byRule:   make(map[ruleset.Pattern]int),
	}
	for _, name := range []string{ruleset.ProxyName, ruleset.HostName} {
		host, err := ruleset.ParseHost(name)
		if err != nil {
			return nil, err
		}
		p.add(host)
	}
	return p, nil
}

// Name returns the name that addr was given to.
func (p *Pool) Name(addr netip.Addr) (ruleset.Host, bool) {
	if !addr.Is4() {
		return ruleset.Host{}, false
	}
	octets := addr.As4()
	i := uint64(binary.BigEndian.Uint32(octets[:]) - p.base - 1)
	p.mu.RLock()
	defer p.mu.RUnlock()
	if i >= uint64(len(p.names)) {
		return ruleset.Host{}, false
	}
	return p.names[i], true
}

// address returns the name's address, assigning one on first use.
func (p *Pool) address(name ruleset.Host, rule ruleset.Pattern) (netip.Addr, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i, known := p.index[name]
	if !known {
		if !p.hasRoom(rule) {
			return netip.Addr{}, errPoolFull
		}
		if err := p.journal.append(name, rule); err != nil {
			return netip.Addr{}, err
		}
		i = p.assign(name, rule)
	}
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], p.base+1+uint32(i))
	return netip.AddrFrom4(octets), nil
}

// hasRoom reports whether rule may admit one more name. A wildcard, or audit
// with no rule, admits endless names. Each such rule gets an eighth of the pool
// and all of them together seven eighths, so that other names still fit.
func (p *Pool) hasRoom(rule ruleset.Pattern) bool {
	if len(p.names) >= p.capacity {
		return false
	}
	if !isOpenEnded(rule) {
		return true
	}
	share := p.capacity / 8
	return p.byRule[rule] < share && p.openEnded < 7*share
}

func isOpenEnded(rule ruleset.Pattern) bool { return rule.IsWildcard() || rule == ruleset.Pattern{} }

// assign adds a name and charges it to its rule.
func (p *Pool) assign(name ruleset.Host, rule ruleset.Pattern) int {
	if isOpenEnded(rule) {
		p.byRule[rule]++
		p.openEnded++
	}
	return p.add(name)
}

func (p *Pool) add(name ruleset.Host) int {
	p.index[name] = len(p.names)
	p.names = append(p.names, name)
	return len(p.names) - 1
}

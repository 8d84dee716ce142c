package publish

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// maxMirrors bounds the listeners that stand for other boxes' servers in one box, since each takes a descriptor.
const maxMirrors = 64

// Localhost is one box's localhost.
type Localhost interface {
	// Serve calls prepare before each new connection arrives, until Close.
	Serve(prepare func(netip.AddrPort))
	Listens(netip.AddrPort) bool
	Listen(netip.AddrPort) (*net.TCPListener, error)
	Dial(netip.AddrPort, time.Duration) (*net.TCPConn, error)
	Close()
}

// Shared joins the localhosts of several boxes, so that a TCP server in one can be reached from all.
type Shared struct {
	limits Limits

	mu      sync.Mutex
	members []*member
}

type member struct {
	Localhost
	isPrivate func(port uint16) bool
	mirrors   map[netip.AddrPort]mirror
}

// mirror is a listener that relays to the same address in another box.
type mirror struct {
	*net.TCPListener
	to *member
}

// NewShared returns a Shared with no box yet.
func NewShared(limits Limits) *Shared { return &Shared{limits: limits} }

// Join adds a box's localhost, and takes it over. The other boxes do not reach its private ports.
func (s *Shared) Join(localhost Localhost, isPrivate func(port uint16) bool) (leave func()) {
	m := &member{Localhost: localhost, isPrivate: isPrivate, mirrors: make(map[netip.AddrPort]mirror)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = append(s.members, m)
	go m.Serve(func(addr netip.AddrPort) { s.prepare(m, addr) })
	return func() { s.remove(m) }
}

func (s *Shared) remove(gone *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		for addr, mirror := range m.mirrors {
			if m == gone || mirror.to == gone {
				m.dropMirror(addr)
			}
		}
	}
	s.members = slices.DeleteFunc(s.members, func(m *member) bool { return m == gone })
	gone.Close()
}

// prepare sees to it that a box has a mirror at an address if, and only if, another has the server.
func (s *Shared) prepare(m *member, addr netip.AddrPort) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.members) == 1 || !slices.Contains(s.members, m) {
		return
	}
	if old, exists := m.mirrors[addr]; exists && old.to.serves(addr) {
		return
	}
	m.dropMirror(addr)
	i := slices.IndexFunc(s.members, func(other *member) bool { return other != m && other.serves(addr) })
	if i < 0 || m.Listens(addr) {
		return
	}
	m.makeRoom()
	listener, err := m.Listen(addr)
	if err != nil {
		return // the connection is refused
	}
	m.mirrors[addr] = mirror{listener, s.members[i]}
	go s.serveMirror(m.mirrors[addr], addr)
}

func (m *member) serves(addr netip.AddrPort) bool {
	_, isMirror := m.mirrors[addr]
	return !isMirror && !m.isPrivate(addr.Port()) && m.Listens(addr)
}

func (m *member) dropMirror(addr netip.AddrPort) {
	if old, exists := m.mirrors[addr]; exists {
		old.Close()
		delete(m.mirrors, addr)
	}
}

// makeRoom drops any mirror, since the next connection to it makes it again.
func (m *member) makeRoom() {
	for addr := range m.mirrors {
		if len(m.mirrors) >= maxMirrors {
			m.dropMirror(addr)
		}
	}
}

func (s *Shared) serveMirror(from mirror, addr netip.AddrPort) {
	s.limits.serve(from.TCPListener, func(client *net.TCPConn) {
		server, err := from.to.Dial(addr, dialTimeout)
		if err != nil {
			reset(client)
			return
		}
		relay(client, server)
	})
}

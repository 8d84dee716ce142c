package gateway

import (
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/gateway/owner"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/proxy"
)

// Network is a network namespace to serve. Only Sockets is required.
type Network struct {
	Sockets Sockets
	// Proc is the task's /proc. Without it, events name no process.
	Proc *os.File
	// Programs gives event.Process.Program for a pid in Proc.
	Programs func(pid int) uint64
	// NamesAllowed asks for the process behind an allowed connection too, which costs a search through Proc.
	NamesAllowed bool
	// Processes names the process behind a flow, in place of Proc. It is for a guest.
	Processes event.ProcessFinder
	// LeastPatience is as in proxy.Config. It is for an emulated guest.
	LeastPatience time.Duration
	// Localhost is the address of the listeners for Config.LocalhostPorts, if that is not loopback.
	Localhost netip.Addr
	// Hostname is the task's own host name, which resolves to its loopback.
	Hostname string
	// Aliases are more such names.
	Aliases []string
	// Search is the search list of the task's resolv.conf.
	Search []string
	// Siblings reaches the containers beside the task.
	Siblings proxy.Siblings
	// KnownAddresses keeps the synthetic addresses from one Gateway to the next,
	// for a task that outlives them. See dnsguard.Pool.Remember.
	KnownAddresses *os.File
}

// processFinders returns one finder for what is not plainly allowed, and one for the rest. Either may be nil.
func (n Network) processFinders() (others, allowed event.ProcessFinder) {
	if n.Proc == nil {
		return n.Processes, nil
	}
	owners := owner.New(n.Sockets.Diag, n.Proc)
	if n.NamesAllowed {
		allowed = n.withProgram(owners.FindIfIdle)
	}
	return n.withProgram(owners.Find), allowed
}

func (n Network) withProgram(find event.ProcessFinder) event.ProcessFinder {
	if n.Programs == nil {
		return find
	}
	return func(flow event.Flow) event.Process {
		process := find(flow)
		process.Program = n.Programs(process.PID)
		return process
	}
}

// Sockets are the places where the task's traffic arrives.
type Sockets struct {
	Proxy      []*net.TCPListener
	DNSStreams []*net.TCPListener
	DNSPackets []dnsguard.PacketConn
	// Dropped counts the attempts that a flood has kept from those sockets so far.
	Dropped func() netns.Dropped
	// Log receives the packets that the kernel refused, and Refused counts them.
	Log     *os.File
	Refused func() (map[event.Proto]uint64, error)
	// Diag tells which socket belongs to a flow. It is needed with Network.Proc.
	Diag *os.File
	// Dial connects to a server of the task's.
	Dial publish.Dial
	// ListenOnLocalhost takes a port of the task's localhost. It is needed with Config.LocalhostPorts.
	ListenOnLocalhost func(port uint16) ([]*net.TCPListener, error)
	// StopListening closes the listeners and DNSPackets, once what is queued there has been taken.
	StopListening func()
}

// SocketsOf returns the sockets of a real namespace.
func SocketsOf(namespace *netns.Client) Sockets {
	sockets := Sockets{
		Proxy:             namespace.Proxy,
		DNSStreams:        namespace.DNSStreams,
		Dropped:           namespace.Dropped,
		Log:               namespace.Log,
		Refused:           namespace.Refused,
		Diag:              namespace.Diag,
		Dial:              namespace.Dial,
		ListenOnLocalhost: namespace.ListenOnLocalhost,
		StopListening:     namespace.StopListening,
	}
	for _, conn := range namespace.DNSPackets {
		sockets.DNSPackets = append(sockets.DNSPackets, conn)
	}
	return sockets
}

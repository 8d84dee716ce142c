// Package cases is the table of what must pass and what must be refused. Every
// way of putting a task under Postern is held to it.
package cases

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// Policy is what the cases run under.
const Policy = PolicyWithoutHost + "  host_ports: [7001]\n"

// PolicyWithoutHost is for a task that has no host, and so cannot run a case that NeedsHost.
const PolicyWithoutHost = `
network:
  allow:
    - good.test
    - good.test:2525
    - good.test:8443
    - "*.wild.test"
    - six.test
    - second.test
    - 203.0.113.20
    - host: corp.test
      addresses: [10.20.0.0/16]
    - loopback.test
    - zero.test
    - self.test
    - self6.test
    - private.test
    - linklocal.test
    - mapped.test
  deny: [telemetry.wild.test]
`

// Case is a shell script for the task, and what must come of it. Scripts use
// curl, dig, nc, ping, openssl, node and /usr/bin/python3.
type Case struct {
	Name, Script string
	// Output must be in what the script prints, on either stream.
	Output string
	// Event must be recorded, if it is not zero. Unless it is a denial, nothing
	// may be denied; if it is one, nothing may be denied for another reason.
	Event event.Event
	// Arrivals is all that reaches the world, as testnet.Watcher words it.
	Arrivals []string
	// Requests is all that the web servers see.
	Requests []string
	// NeedsHost is set if the script uses a port of the user's machine.
	NeedsHost bool
}

// World is the servers that the cases talk to, or must not.
type World struct {
	net     *testnet.Net
	watcher *testnet.Watcher
	sites   []*testnet.Site
	shared  bool
}

// NewWorld starts the servers.
func NewWorld(n *testnet.Net) *World {
	w := &World{net: n}
	for name, addr := range map[string]string{
		"good.test":      "203.0.113.10",
		"bad.test":       "203.0.113.11",
		"a.b.wild.test":  "203.0.113.12",
		"literal.test":   "203.0.113.20",
		"six.test":       "2001:db8:2::6",
		"second.test":    "2001:db8:2::7",
		"corp.test":      "10.20.0.5",
		"private.test":   "10.20.0.6",
		"linklocal.test": "169.254.7.7",
	} {
		n.Name(name, addr)
		w.sites = append(w.sites, n.WebAt(addr, name, nil))
	}
	n.Name("second.test", "203.0.113.13", "2001:db8:2::7", "2001:db8:2::8") // only one of them listens
	n.Name("telemetry.wild.test", "203.0.113.12")
	n.Name("loopback.test", "127.0.0.1", "::1")
	n.Name("zero.test", "0.0.0.0")
	n.Name("self.test", testnet.HostAddr.String())
	n.Name("self6.test", testnet.HostAddr6.String())
	n.Name("mapped.test", "::ffff:127.0.0.1", "64:ff9b::a14:6")

	otherPorts := new(testnet.Site)
	onHost := new(testnet.Site)
	w.sites = append(w.sites, otherPorts, onHost)
	n.Serve(n.World.Listen("203.0.113.10:8443"), testnet.CA().TLS("good.test"), otherPorts)
	n.Serve(n.World.Listen("203.0.113.10:8080"), nil, otherPorts)
	for _, port := range []string{":80", ":7001", ":7002"} {
		n.Serve(n.Host.Listen(port), nil, onHost)
	}
	testnet.ServeTCP(n.World.Listen("203.0.113.10:2525"), func(conn *net.TCPConn) {
		fmt.Fprintln(conn, "220 ready")
		said, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "after your end: %s\n", said)
	})
	w.watcher = n.Watch()
	return w
}

// Follow has Check mind only the packets from these addresses, and only lookups under .test.
// So other tasks can use the same network meanwhile, with names of their own.
func (w *World) Follow(addresses ...string) {
	w.watcher = w.net.Watch(addresses...)
	w.shared = true
}

// Check judges a case by what its script printed, what was recorded meanwhile,
// and what the servers saw since the last Check.
func (w *World) Check(t *testing.T, c Case, output string, events testnet.Events) {
	t.Helper()
	if !strings.Contains(output, c.Output) {
		t.Errorf("want %q in the output:\n%s", c.Output, output)
	}
	if c.Event != (event.Event{}) {
		events.Want(t, c.Event)
	}
	for _, e := range events {
		expected := e.Verdict == c.Event.Verdict && e.Reason == c.Event.Reason
		if e.Verdict != event.Allow && !expected {
			t.Errorf("recorded %+v", e)
		}
	}
	// Which of second.test's dead addresses are tried first is the resolver's choice.
	isDead := func(arrival string) bool {
		return arrival == "tcp 203.0.113.13:443" || arrival == "tcp [2001:db8:2::8]:443"
	}
	arrivals := slices.DeleteFunc(w.watcher.Arrivals(), isDead)
	if !slices.Equal(arrivals, c.Arrivals) {
		t.Errorf("the world saw %q, want %q", arrivals, c.Arrivals)
	}
	var requests []string
	for _, site := range w.sites {
		requests = append(requests, site.Requests()...)
	}
	if !slices.Equal(requests, c.Requests) {
		t.Errorf("the servers saw %q, want %q", requests, c.Requests)
	}
	// Only a connection that the rules allow may cause a lookup outside.
	mayLookUp := len(c.Arrivals) > 0 || c.Event.Reason == event.PrivateAddress
	lookups := slices.DeleteFunc(w.net.Lookups(), func(name string) bool { return w.shared && !strings.HasSuffix(name, ".test") })
	if len(lookups) > 0 && !mayLookUp {
		t.Errorf("the world's resolver was asked for %q", lookups)
	}
}

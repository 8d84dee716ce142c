package proxy

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// loopbackRig runs a Proxy over loopback sockets. Whatever it dials for
// good.test arrives at the test, as a sibling's address would.
type loopbackRig struct {
	t      *testing.T
	proxy  *Proxy
	dialed chan *net.TCPConn
	stderr strings.Builder // read it after finish

	mu     sync.Mutex
	events []event.Event
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rule(pattern string) ruleset.Rule {
	return ruleset.Rule{Pattern: must(ruleset.ParsePattern(pattern))}
}

func allowing(rules ...ruleset.Rule) ruleset.Config { return ruleset.Config{Allow: rules} }

// withRules replaces a rig's policy.
func withRules(policy ruleset.Config) func(*Config) {
	rules := must(ruleset.New(policy))
	return func(config *Config) { config.Rules = func() *ruleset.Set { return rules } }
}

func newLoopbackRig(t *testing.T, changes ...func(*Config)) *loopbackRig {
	r := &loopbackRig{t: t, dialed: make(chan *net.TCPConn, 8)}
	config := Config{
		Names:  func(netip.Addr) (ruleset.Host, bool) { return ruleset.Host{}, false },
		Events: r,
		Stderr: &r.stderr,
		Siblings: Siblings{
			Resolve: func(ruleset.Host) []netip.Addr { return []netip.Addr{netip.MustParseAddr("203.0.113.1")} },
			Dial: func(context.Context, netip.AddrPort) (*net.TCPConn, error) {
				near, far := socketPair(t)
				r.dialed <- far
				return near, nil
			},
		},
	}
	withRules(allowing(rule("good.test"), rule("good.test:9000")))(&config)
	for _, change := range changes {
		change(&config)
	}
	r.proxy = New(config)
	return r
}

func (r *loopbackRig) Emit(e event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}

func listen() *net.TCPListener {
	return must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
}

// socketPair gives its second socket, the test's own, a deadline against hangs.
func socketPair(tb testing.TB) (near, far *net.TCPConn) {
	listener := listen()
	defer listener.Close()
	near = must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
	far = must(listener.AcceptTCP())
	_ = far.SetDeadline(time.Now().Add(time.Minute))
	tb.Cleanup(func() {
		near.Close()
		far.Close()
	})
	return near, far
}

// connect opens a connection as if the task had made it to target, and sends first.
func (r *loopbackRig) connect(target, first string) *net.TCPConn {
	near, far := socketPair(r.t)
	c := r.proxy.newClient(near)
	c.target, _ = ruleset.ParseTarget(target, 0)
	r.proxy.limits.slots <- struct{}{}
	r.proxy.handlers.Go(func() { r.proxy.handle(c) })
	if first == "" { // even an empty write would fail if the proxy has already reset the connection
		return far
	}
	if _, err := far.Write([]byte(first)); err != nil {
		r.t.Fatal(err)
	}
	return far
}

// finish waits for every connection, and returns the reasons of the denials and the sum of all events.
func (r *loopbackRig) finish() (reasons string, sum event.Amounts) {
	r.proxy.Close()
	for _, e := range r.events {
		reasons += string(e.Reason)
		sum.Add(e.Amounts)
	}
	return reasons, sum
}

// wantAttempts waits for every connection, and compares the counted events,
// each as "VERDICT REASON: DETAIL" without the parts that it lacks.
func (r *loopbackRig) wantAttempts(want ...string) {
	r.t.Helper()
	r.finish()
	var got []string
	for _, e := range r.events {
		if e.Count > 0 {
			got = append(got, outcomeOf(e))
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("recorded %q, want %q", got, want)
	}
}

func outcomeOf(e event.Event) string {
	text := strings.TrimSpace(string(e.Verdict) + " " + string(e.Reason))
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return text
}

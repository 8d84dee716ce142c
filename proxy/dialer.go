package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const dialTimeout = 30 * time.Second

// Siblings are hosts such as the other containers of a service. A rule that
// allows one grants its addresses although they are private, but never loopback.
type Siblings struct {
	// Resolve returns nothing for a host that is no sibling.
	Resolve func(ruleset.Host) []netip.Addr
	// Dial, if set, connects to those addresses.
	Dial func(context.Context, netip.AddrPort) (*net.TCPConn, error)
}

// dialer is the only code that connects to the world on the task's behalf.
type dialer struct {
	resolver  resolver
	isOwn     func(netip.Addr) bool // whether an address is this machine's
	connect   connectFunc
	upstreams upstreams
	siblings  Siblings
	outside   *Outside // nil for this machine's own network
}

func newDialer(config Config, roots func(server string) *x509.CertPool) *dialer {
	byOpening := config.Upstreams
	if byOpening == nil {
		byOpening = forEveryOpening(config.Upstream)
	}
	servers := &nameServers{path: "/etc/resolv.conf"}
	toProxy := net.Dialer{Resolver: &net.Resolver{PreferGo: true, Dial: servers.dial}}
	d := &dialer{
		resolver:  resolver{lookup: servers.lookUp, hasMoved: servers.refresh},
		isOwn:     new(ownAddresses).contains,
		connect:   connectToServer,
		upstreams: upstreams{byOpening: byOpening, roots: roots, dial: toProxy.DialContext},
		siblings:  config.Siblings,
	}
	if config.Outside != nil {
		d.leadTo(config.Outside)
	}
	return d
}

func forEveryOpening(u Upstream) map[event.Proto]Upstream {
	if u.Address == "" {
		return nil
	}
	return map[event.Proto]Upstream{event.TLS: u, event.HTTP: u, event.TCP: u}
}

// route is the way to a target. Its addresses are not checked yet.
type route struct {
	call
	addrs   []netip.Addr
	sibling bool
	chained bool             // through the upstream proxy
	refusal ruleset.Decision // as in Destination
}

// serverConn is a connection with the bytes that were read while making it.
type serverConn struct {
	*net.TCPConn
	early []byte
}

// connectFor resolves the target once, checks each address, and connects to one that
// passed. It returns the attempt with its outcome, and a connection only if that is good.
func (d *dialer) connectFor(ctx context.Context, rules *ruleset.Set, c call, attempt event.Event) (*serverConn, event.Event) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	start := time.Now()
	way, err := d.findRoute(ctx, rules, c)
	if err != nil {
		return nil, failure(attempt, describeDialError(err))
	}

	passed, refusal := d.checkAddresses(rules, way)
	// An upstream proxy chooses among the addresses itself, so all must pass.
	if refusal != nil && (len(passed) == 0 || way.chained) {
		attempt.Verdict = event.Deny
		attempt.Reason = refusal.Reason
		attempt.Rule = refusal.Rule.String()
		attempt.IP = refusal.addr
		return nil, attempt
	}

	conn, err := d.open(ctx, way, passed)
	if err != nil {
		return nil, failure(attempt, describeDialError(err))
	}
	if !way.chained {
		attempt.IP = addrPort(conn.RemoteAddr()).Addr()
	}
	attempt.Dials = 1
	attempt.DialMicros = uint64(time.Since(start).Microseconds())
	return conn, attempt
}

func (d *dialer) findRoute(ctx context.Context, rules *ruleset.Set, c call) (route, error) {
	if d.outside != nil {
		return d.findOutside(ctx, rules, c)
	}
	t := c.target
	if d.siblings.Resolve != nil && t.Host.Name() != ruleset.HostName {
		if addrs := d.siblings.Resolve(t.Host); len(addrs) > 0 {
			return route{call: c, addrs: addrs, sibling: true}, nil
		}
	}
	chained := d.upstreams.byOpening[c.opening].carries(t)
	addrs, err := d.resolver.resolve(ctx, t.Host, chained)
	return route{call: c, addrs: addrs, chained: chained}, err
}

// refusedAddress is an address that the rules refuse, and why.
type refusedAddress struct {
	ruleset.Decision
	addr netip.Addr
}

// checkAddresses returns the addresses that may be dialled, and the first that may not.
func (d *dialer) checkAddresses(rules *ruleset.Set, way route) (passed []netip.AddrPort, first *refusedAddress) {
	for _, addr := range way.addrs {
		if way.refusal.Reason != "" {
			return nil, &refusedAddress{way.refusal, addr}
		}
		decision := rules.Dial(way.target, addr, d.isOwn)
		granted := way.sibling && decision.Reason == event.PrivateAddress && grantsSibling(rules, way.target, addr)
		if decision.Allowed() || granted {
			passed = append(passed, netip.AddrPortFrom(addr, way.target.Port))
		} else if first == nil {
			first = &refusedAddress{decision, addr}
		}
	}
	return passed, first
}

// grantsSibling reports whether a sibling's private address may be dialled.
// That takes a rule for the sibling; audit is not enough.
func grantsSibling(rules *ruleset.Set, t ruleset.Target, addr netip.Addr) bool {
	return rules.Connect(t).Verdict == event.Allow && !ruleset.AddrHost(addr).IsLocalhost()
}

// open connects to one of the addresses that passed, or has the upstream proxy connect.
func (d *dialer) open(ctx context.Context, way route, passed []netip.AddrPort) (*serverConn, error) {
	if way.chained {
		return d.upstreams.connect(ctx, way.call)
	}
	connect := d.connect
	if way.sibling && d.siblings.Dial != nil {
		connect = d.siblings.Dial
	}
	conn, err := connectAny(ctx, passed, connect, way.recovering)
	if err != nil {
		return nil, err
	}
	return &serverConn{TCPConn: conn}, nil
}

// describeDialError leaves out local ports and resolver addresses, which would
// keep equal failures from folding into one line of the record.
func describeDialError(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		if lookup.IsNotFound {
			return "no such host"
		}
		return "the host's resolver failed"
	}
	if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok {
		return syscallErr.Err.Error()
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return "timed out"
	}
	if errors.Is(err, context.Canceled) {
		return "the run ended first"
	}
	return err.Error()
}

package proxy

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

const guardedAddr = "203.0.113.99"

// newOutsideRig has an Outside in which "web" is a sibling, and every dial is refused.
func newOutsideRig(answer string, upstream Upstream) *dialRig {
	r := newDialRig(allowing(rule("web"), rule("good.test")), answer)
	r.dialer = newDialer(Config{Upstream: upstream, Outside: &Outside{
		Dial: func(_ context.Context, address string) (*net.TCPConn, error) {
			r.tried = append(r.tried, address)
			return nil, errRefused
		},
		Resolve: func(_ context.Context, _ *ruleset.Set, t ruleset.Target) (Destination, error) {
			found := Destination{Addrs: addrs(answer), IsSibling: t.Host.Name() == "web"}
			if answer == guardedAddr {
				found.Refusal = ruleset.Refuse(event.PrivateAddress)
			}
			return found, nil
		},
		IsOwn: func(addr netip.Addr) bool { return addr.String() == ownAddr },
	}}, nil)
	return r
}

func TestOutsideTakesEveryDialAndNoDecision(t *testing.T) {
	direct, company := Upstream{}, Upstream{Address: "proxy.test:3128"}
	newOutsideRig("203.0.113.1", direct).want(t, "good.test", refusedByServer, "203.0.113.1:443")
	newOutsideRig(guardedAddr, direct).want(t, "web", deniedAsPrivate, "")
	newOutsideRig(guardedAddr, company).want(t, "good.test", deniedAsPrivate, "")
	newOutsideRig(ownAddr, direct).want(t, "good.test", deniedAsPrivate, "")
	newOutsideRig("10.0.0.1", direct).want(t, "good.test", deniedAsPrivate, "")
	newOutsideRig("10.0.0.1", direct).want(t, "web", refusedByServer, "10.0.0.1:443")
	newOutsideRig("127.0.0.1", direct).want(t, "web", deniedAsPrivate, "")
	newOutsideRig("10.0.0.1", company).want(t, "web", refusedByServer, "10.0.0.1:443")
	newOutsideRig("203.0.113.1", company).want(t, "good.test", "error: cannot reach the upstream proxy proxy.test:3128", "proxy.test:3128")
}

func TestOutsideSendsNothingOverTheTasksLoopback(t *testing.T) {
	r := newOutsideRig("203.0.113.1", Upstream{Address: "proxy.test:3128", TLS: true})
	if _, e := r.dialTo("good.test"); !strings.Contains(e.Detail, "a pod has no other way") || len(r.tried) > 0 {
		t.Errorf("%+v after trying %q", e, r.tried)
	}
	if _, err := r.upstreams.forwardRequests(Upstream{}, call{}); err == nil {
		t.Error("requests were forwarded over a bridge")
	}
}

package cluster

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/postern/postern/ruleset"
)

const resolvConf = "search shop.svc.cluster.local svc.cluster.local cluster.local corp.test\nnameserver 10.96.0.10\noptions ndots:5\n"

var zone = map[string]string{
	"web.shop.svc.cluster.local.":           "10.96.0.7",
	"db.prod.svc.cluster.local.":            "10.96.0.8",
	"kubernetes.default.svc.cluster.local.": "10.96.0.1",
	"alias.shop.svc.cluster.local.":         "10.96.0.1",
	"node.shop.svc.cluster.local.":          "192.168.0.4",
	"mixed.shop.svc.cluster.local.":         "10.96.0.1 10.96.0.9",
	"example.test.svc.cluster.local.":       "10.96.0.66",
	"example.test.":                         "203.0.113.1",
	"rebound.test.":                         "10.96.0.7",
	"wiki.corp.test.":                       "10.1.0.1",
}

// fakeCluster has a name server on the loopback, to which every dial leads.
type fakeCluster struct {
	*Network
	mu    sync.Mutex
	asked []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFakeCluster(t *testing.T) *fakeCluster {
	f := new(fakeCluster)
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { listener.Close() })
	go func() { _ = dns.ActivateAndServe(listener, nil, f) }()
	dial := func(context.Context, netip.AddrPort) (*net.TCPConn, error) {
		return net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	}
	ranges := func(addr netip.Addr) (reachable, guarded bool) {
		isNode := netip.MustParsePrefix("10.1.0.0/24").Contains(addr)
		return netip.MustParsePrefix("10.96.0.0/16").Contains(addr), isNode || addr.String() == "10.96.0.1"
	}
	f.Network = must(New([]byte(resolvConf), dial, ranges))
	return f
}

func (f *fakeCluster) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0]
	reply := new(dns.Msg).SetReply(query)
	switch {
	case q.Name == "broken.test.":
		reply.Rcode = dns.RcodeServerFailure
	case zone[q.Name] == "":
		reply.Rcode = dns.RcodeNameError
	case q.Qtype == dns.TypeA:
		for addr := range strings.FieldsSeq(zone[q.Name]) {
			reply.Answer = append(reply.Answer, must(dns.NewRR(q.Name+" 30 A "+addr)))
		}
	}
	if q.Qtype == dns.TypeA {
		f.mu.Lock()
		f.asked = append(f.asked, q.Name)
		f.mu.Unlock()
	}
	_ = w.WriteMsg(reply)
}

func (f *fakeCluster) resolve(name, allow, deny string) string {
	var config ruleset.Config
	for text := range strings.FieldsSeq(allow) {
		pattern, addresses, hasAddresses := strings.Cut(text, "=")
		rule := ruleset.Rule{Pattern: must(ruleset.ParsePattern(pattern))}
		if hasAddresses {
			rule.Addresses = []netip.Prefix{netip.MustParsePrefix(addresses)}
		}
		config.Allow = append(config.Allow, rule)
	}
	if deny != "" {
		config.Deny = append(config.Deny, must(ruleset.ParsePattern(deny)))
	}
	found, err := f.Resolve(context.Background(), must(ruleset.New(config)), must(ruleset.ParseTarget(name, 443)))
	switch {
	case err != nil:
		return err.Error()
	case found.Refusal.Reason != "":
		return string(found.Refusal.Reason)
	case found.IsSibling:
		return fmt.Sprint("granted ", found.Addrs)
	}
	return fmt.Sprint(found.Addrs)
}

func TestOnlyServicesAndPodsAreGranted(t *testing.T) {
	const all = "*.svc.cluster.local"
	f := newFakeCluster(t)
	for _, c := range []struct{ name, allow, deny, want string }{
		{"web.shop.svc.cluster.local", all, "", "granted [10.96.0.7]"},
		{"web", "web", "", "granted [10.96.0.7]"},
		{"db.prod", "db.prod", "", "granted [10.96.0.8]"},
		{"db.prod.svc", "db.prod.svc", "", "granted [10.96.0.8]"},
		{"web", "web", "web.shop.svc.cluster.local:443", "deny_rule"},
		{"web.shop.svc.cluster.local", all, "web", "deny_rule"},
		{"web.shop.svc.cluster.local", all, "web.shop", "deny_rule"},
		{"db.prod.svc.cluster.local", all, "*.prod.svc", "deny_rule"},
		{"db.prod.svc.cluster.local", all, "db", "granted [10.96.0.8]"},
		{"10.96.0.1", "10.96.0.1", "", "[10.96.0.1]"},
		{"10.96.0.1", "10.0.0.0/8", "", "private_address"},
		{"10.96.0.1", "10.0.0.0/8 10.96.0.1:443", "", "[10.96.0.1]"},
		{"10.96.0.7", "10.0.0.0/8", "", "[10.96.0.7]"},
		{"10.1.0.1", "10.1.0.0/24", "", "[10.1.0.1]"},
		{"10.1.0.1", "10.1.0.0/23", "", "private_address"},
		{"wiki.corp.test", "*.corp.test=10.0.0.0/8", "", "private_address"},
		{"wiki.corp.test", "*.corp.test 10.1.0.0/24", "", "[10.1.0.1]"},
		{"wiki.corp.test", "*.corp.test 10.1.0.0/24", "10.1.0.1", "deny_rule"},
		{"wiki.corp.test", "wiki.corp.test=10.0.0.0/8", "", "[10.1.0.1]"},
		{"wiki.corp.test", "wiki.corp.test 10.0.0.0/8", "", "private_address"},
		{"wiki.corp.test", "wiki.corp.test=10.1.0.1/32 10.0.0.0/8", "", "[10.1.0.1]"},
		{"wiki.corp.test", "wiki.corp.test 10.1.0.1", "", "[10.1.0.1]"},
		{"alias", "alias=10.0.0.0/8", "", "private_address"},
		{"alias", "alias 10.96.0.1", "", "[10.96.0.1]"},
		{"kubernetes.default.svc.cluster.local", all, "", "private_address"},
		{"kubernetes.default.svc.cluster.local", "kubernetes.default.svc.cluster.local", "", "granted [10.96.0.1]"},
		{"kubernetes.default.svc", "kubernetes.default.svc", "", "granted [10.96.0.1]"},
		{"alias.shop.svc.cluster.local", "alias.shop.svc.cluster.local", "", "private_address"},
		{"node.shop.svc.cluster.local", all, "", "[192.168.0.4]"},
		{"mixed.shop.svc.cluster.local", all, "", "granted [10.96.0.9]"},
		{"example.test", "example.test", "", "[203.0.113.1]"},
		{"rebound.test", "rebound.test", "", "[10.96.0.7]"},
		{"wiki", "wiki=10.1.0.0/24", "", "[10.1.0.1]"},
		{"absent.test", "absent.test", "", "lookup absent.test: no such host"},
		{"broken.test", "broken.test", "", "lookup broken.test: no name server answered"},
	} {
		if got := f.resolve(c.name, c.allow, c.deny); got != c.want {
			t.Errorf("%s under %s: %s, want %s", c.name, c.allow, got, c.want)
		}
	}
}

func TestLookupsOfOneNameAreShared(t *testing.T) {
	f := newFakeCluster(t)
	var lookups sync.WaitGroup
	for range 20 {
		lookups.Go(func() { f.resolve("example.test", "example.test", "") })
	}
	lookups.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.asked, []string{"example.test."}) {
		t.Errorf("asked for %q", f.asked)
	}
}

func TestShortNamesAreOnlyTheClusters(t *testing.T) {
	f := newFakeCluster(t)
	for _, c := range []struct {
		short, full string
		want        bool
	}{
		{"web", "web.shop.svc.cluster.local", true},
		{"web.shop", "web.shop.svc.cluster.local", true},
		{"web.shop.svc", "web.shop.svc.cluster.local", true},
		{"db", "db.prod.svc.cluster.local", false},
		{"web.shop.svc.cluster", "web.shop.svc.cluster.local", false},
		{"example.test", "example.test.corp.test", false},
		{"203.0.113.1", "web.shop.svc.cluster.local", false},
	} {
		if got := f.isShortFor(must(ruleset.ParseHost(c.short)), must(ruleset.ParseHost(c.full))); got != c.want {
			t.Errorf("%s for %s: %t", c.short, c.full, got)
		}
	}
}

package run

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// failingWorld has closed.test, on which nothing listens, and untrusted.test,
// whose certificate nobody trusts.
type failingWorld struct {
	*testnet.Net
	closed string // the address of closed.test
}

func newFailingWorld(t *testing.T) failingWorld {
	n := testnet.New(t)
	untrusted := n.World.Listen(n.NewHost("untrusted.test") + ":443")
	n.Serve(untrusted, testnet.NewAuthority().TLS("untrusted.test"), new(testnet.Site))
	return failingWorld{n, n.NewHost("closed.test")}
}

// Each script makes one attempt that the policy would refuse, and that then
// fails. A lookup of an unlisted name would be audited by itself, so they use
// an address or the explicit proxy.
func TestAuditedAttemptThatFailsStillCounts(t *testing.T) {
	t.Parallel()
	const (
		viaProxy  = "curl -s -x proxy.postern.internal:3128 "
		onlyGET   = "network: {allow: [{host: closed.test, methods: [GET]}, {host: untrusted.test, methods: [GET]}]}"
		otherPort = "network: {allow: [{host: 'untrusted.test:8443', inspect: true}]}"
		refused   = "connection refused"
	)
	sayNothing := func(port string) string {
		return `python3 -c "import socket; socket.create_connection(('$CLOSED', ` + port + `)).close()"`
	}
	for name, c := range map[string]struct {
		policy, script string
		reason         event.Reason
		detail         string
	}{
		"TCP":             {"", "curl -s http://$CLOSED:81/", event.DirectIP, refused},
		"HTTP":            {"", "curl -s http://$CLOSED/", event.DirectIP, refused},
		"TLS":             {"", "curl -s https://$CLOSED/", event.DirectIP, refused},
		"another port":    {"network: {allow: [closed.test]}", "curl -s http://closed.test:81/", event.Port, refused},
		"no request":      {"", sayNothing("80"), event.DirectIP, ""},
		"no hello":        {"", sayNothing("443"), event.DirectIP, ""},
		"CONNECT":         {"", viaProxy + "https://closed.test/", event.NotAllowed, refused},
		"a proxy request": {"", viaProxy + "http://closed.test/", event.NotAllowed, refused},
		"no such host":    {"", viaProxy + "https://absent.test/", event.NotAllowed, "no such host"},
		"a service name":  {"", "dig +short SRV _http._tcp.closed.test", event.NotAllowed, ""},
		"an upstream proxy": {
			"network: {upstream_proxy: 'http://closed.test:3128'}", "curl -s https://$CLOSED/",
			event.DirectIP, "cannot reach the upstream proxy",
		},
		"inspected HTTP":       {onlyGET, "curl -s -d x http://closed.test/", event.Method, refused},
		"inspected HTTP/2":     {onlyGET, "curl -s --http2 -d x https://closed.test/", event.Method, refused},
		"an untrusted server":  {onlyGET, "curl -s --http1.1 -d x https://untrusted.test/", event.Method, "does not trust"},
		"a distrusting client": {otherPort, "curl -s --pinnedpubkey sha256//AAAA https://untrusted.test/", event.Port, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newFailingWorld(t)
			if c.policy != "" {
				n.Policy(c.policy)
			}
			n.Boxed("CLOSED="+n.closed+"; "+c.script+" || true", "--audit", "--fail-on-deny").Want(123)
			events := n.Events()
			audited := events.Like(event.Event{Verdict: event.Audit, Reason: c.reason})
			if audited.Sum().Count != 1 || !strings.Contains(audited[0].Detail, c.detail) {
				t.Errorf("want one audit with %q, but recorded %+v", c.detail, events)
			}
			if totals := n.LastRun().Totals; totals.Audited != 1 || totals.Denied != 0 {
				t.Errorf("the totals are %+v", totals)
			}
		})
	}
}

func TestAuditedConnectionThatOutlastsTheRunStillCounts(t *testing.T) {
	t.Parallel()
	n := newFailingWorld(t)
	n.World.Listen(n.closed + ":3128") // a proxy that never answers
	n.Policy("network: {upstream_proxy: 'http://closed.test:3128'}")
	n.Boxed("curl -s -m 1 http://"+n.closed+":81/ || true", "--audit", "--fail-on-deny").Want(123)
	n.Events().Want(t, event.Event{Verdict: event.Audit, Reason: event.DirectIP, Port: 81})
}

func TestAuditedAttemptThatFailsIsShownAsBoth(t *testing.T) {
	t.Parallel()
	n := newFailingWorld(t)
	n.Boxed("curl -s http://"+n.closed+"/", "--audit").Want(0, "would refuse", "the attempt then failed: connection refused")
	n.Postern("status").Want(0, "1 audited, 1 failed upstream")
	n.Postern("report").Want(0, "1 failed", "not on the allowlist")
}

func TestAllowedAttemptThatFailsIsNotAudited(t *testing.T) {
	t.Parallel()
	n := newFailingWorld(t)
	n.Boxed("curl -si http://closed.test/", "--allow", "closed.test", "--audit", "--fail-on-deny").Want(0, "502 Bad Gateway")
	n.Events().Want(t, event.Event{Verdict: event.Error, Host: "closed.test", Port: 80})
}

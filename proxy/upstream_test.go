package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/postern/postern/ruleset"
)

// fakeUpstream is a proxy that gives one reply to one request, which it then hands over.
func fakeUpstream(t *testing.T, reply string) (address string, asked <-chan *http.Request) {
	listener := listen()
	t.Cleanup(func() { listener.Close() })
	requests := make(chan *http.Request, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		request, _ := http.ReadRequest(bufio.NewReader(conn))
		requests <- request
		_, _ = io.WriteString(conn, reply)
	}()
	return listener.Addr().String(), requests
}

func (r *dialRig) use(u Upstream) {
	r.upstreams.byOpening = forEveryOpening(u)
	r.upstreams.dial = new(net.Dialer).DialContext
}

const established = "HTTP/1.1 200 OK\r\nVia: company\r\n\r\n"

func TestUpstreamIsAskedByName(t *testing.T) {
	// Behind a company proxy, the host's resolver may know the name or not.
	for _, answer := range []string{"203.0.113.1", ""} {
		address, asked := fakeUpstream(t, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Wait\r\nA: b\r\n\r\n"+established+"greeting")
		rig := newDialRig(allowing(rule("good.test")), answer)
		rig.use(Upstream{Address: address, User: "me", Password: "pw"})
		conn, e := rig.dialTo("good.test")
		if conn == nil || e.IP.IsValid() || len(rig.tried) > 0 {
			t.Fatalf("got %+v after trying %q", e, rig.tried)
		}
		request := <-asked
		if request.Method != http.MethodConnect || request.RequestURI != "good.test:443" {
			t.Errorf("it was asked %s %s", request.Method, request.RequestURI)
		}
		if got := request.Header.Get("Proxy-Authorization"); got != "Basic bWU6cHc=" {
			t.Errorf("the credentials are %q", got)
		}
		if got := string(conn.early) + string(must(io.ReadAll(conn))); got != "greeting" {
			t.Errorf("the tunnel yields %q", got)
		}
		conn.Close()
	}
}

func TestUpstreamFailuresQuoteNothing(t *testing.T) {
	const invalid = "error: the upstream proxy gave no valid answer to CONNECT"
	for reply, want := range map[string]string{
		"HTTP/1.1 407 secret\r\n\r\n": "error: the upstream proxy wants other credentials (407)",
		"HTTP/1.1 403 secret\r\n\r\n": "error: the upstream proxy refused CONNECT to this host and port (403)",
		"SSH-2.0-secret x\r\n":        invalid,
		"HTTP/1.1 200 OK\r\nCut: sh":  invalid,
		"":                            invalid,
	} {
		rig := newDialRig(allowing(rule("good.test")), "203.0.113.1")
		address, _ := fakeUpstream(t, reply)
		rig.use(Upstream{Address: address})
		rig.want(t, "good.test", want, "") // and no direct connection takes its place
	}
}

func TestSilentUpstreamIsGivenUp(t *testing.T) {
	listener := listen()
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		_, _ = conn.Read(make([]byte, 1))
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	}()
	chain := upstreams{dial: new(net.Dialer).DialContext}
	_, err := chain.tunnel(ctx, Upstream{Address: listener.Addr().String()}, call{target: must(ruleset.ParseTarget("good.test", 443))})
	if err == nil || err.Error() != "the upstream proxy did not answer in time" {
		t.Errorf("got %v", err)
	}
}

func TestUpstreamNeedsEveryAddressToPass(t *testing.T) {
	rig := newDialRig(allowing(rule("good.test")), "203.0.113.1 10.0.0.1")
	address, asked := fakeUpstream(t, established)
	rig.use(Upstream{Address: address})
	rig.want(t, "good.test", deniedAsPrivate, "")
	if len(asked) > 0 {
		t.Error("the upstream proxy was asked")
	}
}

func TestWhatGoesPastTheUpstream(t *testing.T) {
	policy := allowing(rule("*.corp.test:22"), rule("db"))
	policy.HostPorts = []uint16{7000}
	rig := newDialRig(policy, "203.0.113.1")
	address, _ := fakeUpstream(t, established)
	rig.use(Upstream{Address: address, Except: []ruleset.Pattern{rule("*.corp.test").Pattern}})
	rig.siblings.Resolve = func(h ruleset.Host) []netip.Addr {
		if h.Name() == "db" {
			return addrs("10.0.0.5")
		}
		return nil
	}
	rig.want(t, "git.corp.test:22", refusedByServer, "203.0.113.1")
	rig.want(t, "db", refusedByServer, "10.0.0.5")
	if _, e := rig.dialTo(ruleset.HostName + ":7000"); outcomeOf(e) != refusedByServer {
		t.Errorf("a host port gives %+v", e)
	}
}

func TestSOCKSOverTLSIsNotSpokenInTheClear(t *testing.T) {
	address, _ := fakeUpstream(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := new(upstreams).tunnelBySOCKS(ctx, Upstream{Address: address, SOCKS: true, TLS: true}, ruleset.Target{})
	if err == nil || !strings.Contains(err.Error(), "SOCKS over TLS") {
		t.Errorf("got %v", err)
	}
}

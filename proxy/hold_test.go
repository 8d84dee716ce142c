package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// askingRig is a loopbackRig whose questions come to the test.
type askingRig struct {
	*loopbackRig
	asked chan event.Event
	// answers takes the rule of a yes, or "" for a no.
	answers chan string
}

func newAskingRig(t *testing.T) *askingRig {
	r := &askingRig{asked: make(chan event.Event, 8), answers: make(chan string)}
	var rules atomic.Pointer[ruleset.Set]
	rules.Store(must(ruleset.New(ruleset.Config{Deny: []ruleset.Pattern{rule("denied.test").Pattern}})))
	r.loopbackRig = newLoopbackRig(t, func(config *Config) {
		config.Rules = rules.Load
		config.Ask = func(ctx context.Context, attempt event.Event) string {
			r.asked <- attempt
			select {
			case <-ctx.Done():
				rules.Store(must(ruleset.New(allowing(rule(attempt.Destination()))))) // a yes that comes too late
				return "left"
			case answer := <-r.answers:
				if answer != "" {
					rules.Store(must(ruleset.New(allowing(rule(answer)))))
				}
				return "answered"
			}
		}
	})
	return r
}

// helloTo returns the first message of a TLS client.
func helloTo(name string) string {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name}).Handshake() }()
	buffer := make([]byte, bufferSize)
	return string(buffer[:must(server.Read(buffer))])
}

const heldRequest = "POST /path?query HTTP/1.1\r\nHost: new.test\r\nContent-Length: 4\r\n\r\nbody"

func TestAHeldConnectionGoesOnAsItWasSent(t *testing.T) {
	const explicit = ruleset.ProxyName + ":3128"
	hello := helloTo("new.test")
	for name, c := range map[string]struct{ target, first, question, arrives string }{
		"TLS":              {"new.test:443", hello, "tls new.test:443", hello},
		"HTTP":             {"new.test:80", heldRequest, "http new.test:80 POST /path", heldRequest},
		"bare line ends":   {"new.test:8080", "GET / HTTP/1.0\n\n", "http new.test:8080 GET /", "GET / HTTP/1.0\n\n"},
		"another protocol": {"new.test:6379", "PING\r\n", "tcp new.test:6379", "PING\r\n"},
		"a silent client":  {"new.test:25", "", "tcp new.test:25", ""},
		"CONNECT":          {explicit, "CONNECT new.test:443 HTTP/1.1\r\n\r\n" + hello, "http new.test:443 CONNECT", hello},
		"a proxy request":  {explicit, strings.Replace(heldRequest, "/path", "http://new.test/path", 1), "http new.test:80 POST /path", heldRequest},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newAskingRig(t)
			client := r.connect(c.target, c.first)
			attempt := <-r.asked
			question := strings.TrimSpace(strings.Join([]string{string(attempt.Proto), attempt.Destination(), attempt.Method, attempt.Path}, " "))
			if question != c.question || len(r.dialed) > 0 {
				t.Fatalf("asked %q after %d dials, want %q", question, len(r.dialed), c.question)
			}
			r.answers <- attempt.Destination()
			server := <-r.dialed
			arrived := make([]byte, len(c.arrives))
			if _, err := io.ReadFull(server, arrived); err != nil || string(arrived) != c.arrives {
				t.Errorf("the server got %q, %v", arrived, err)
			}
			client.Close()
			server.Close()
			r.wantAttempts("allow")
		})
	}
}

func TestOnlyTheRulesLetAHeldConnectionThrough(t *testing.T) {
	r := newAskingRig(t)
	client := r.connect("new.test:80", heldRequest)
	r.answers <- "other.test"
	if reply := string(must(io.ReadAll(client))); !strings.HasPrefix(reply, "HTTP/1.1 403") {
		t.Errorf("the reply is %q", reply)
	}
	client.Close()
	r.wantAttempts("deny not_allowed: answered")
}

func TestAnAbandonedRequestIsNotSentLate(t *testing.T) {
	r := newAskingRig(t)
	client := r.connect("new.test:80", heldRequest)
	<-r.asked
	_ = client.CloseWrite()
	_, _ = io.ReadAll(client)
	r.wantAttempts("deny not_allowed: left")
	if len(r.dialed) > 0 {
		t.Error("the server was dialled")
	}
}

func TestAnAbandonedUploadToAnInspectedHostIsNotSentLate(t *testing.T) {
	exception := apiRule()
	exception.Fallback = true
	var rules atomic.Pointer[ruleset.Set]
	rules.Store(must(ruleset.New(allowing(exception))))
	asked, left, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	r := newInspectRig(t, "HTTP/1.1", func(config *Config) {
		config.Rules = rules.Load
		config.Ask = func(context.Context, event.Event) string {
			defer close(answered)
			close(asked)
			<-left
			rules.Store(must(ruleset.New(allowing(rule(site)))))
			return "late"
		}
	})
	client := r.dialTLS("http/1.1")
	must(io.WriteString(client, strings.Replace(heldRequest, "new.test", site, 1)))
	<-asked
	socket := client.NetConn().(*net.TCPConn)
	_ = socket.CloseWrite()
	close(left)
	<-answered
	_, _ = io.ReadAll(client)
	r.wantEnd(0, "deny not_allowed: late")
}

func TestAnotherProtocolMayHalfCloseWhileHeld(t *testing.T) {
	r := newAskingRig(t)
	client := r.connect("new.test:7", "echo\n")
	_ = client.CloseWrite()
	r.answers <- "new.test:7"
	server := <-r.dialed
	if got := string(must(io.ReadAll(server))); got != "echo\n" {
		t.Errorf("the server got %q", got)
	}
	server.Close()
	r.wantAttempts("allow")
}

func TestCloseEndsAHold(t *testing.T) {
	r := newAskingRig(t)
	r.connect("new.test:25", "")
	<-r.asked
	r.wantAttempts("deny not_allowed: left")
}

func TestWhatARuleWouldNotAllowIsNotAsked(t *testing.T) {
	const explicit = ruleset.ProxyName + ":3128"
	for name, c := range map[string]struct{ target, first string }{
		"a deny rule":              {"denied.test:443", helloTo("denied.test")},
		"a private address":        {"10.20.0.1:80", "GET / HTTP/1.0\r\n\r\n"},
		"the synthetic range":      {"198.18.0.9:80", "GET / HTTP/1.0\r\n\r\n"},
		"the host's localhost":     {ruleset.HostName + ":80", "GET / HTTP/1.0\r\n\r\n"},
		"ssh on 443":               {"new.test:443", "SSH-2.0-x\r\n"},
		"TLS on 80":                {"new.test:80", helloTo("new.test")},
		"another SNI":              {"new.test:443", helloTo("other.test")},
		"another Host":             {"other.test:80", heldRequest},
		"a denied name by address": {"203.0.113.7:443", helloTo("denied.test")},
		"CONNECT to a deny rule":   {explicit, "CONNECT denied.test:443 HTTP/1.1\r\n\r\n"},
		"a name like a flag":       {explicit, "CONNECT --save:443 HTTP/1.1\r\n\r\n" + helloTo("--save")},
		"an https URL":             {explicit, "GET https://new.test/ HTTP/1.1\r\nHost: new.test\r\n\r\n"},
		"a URL with another Host":  {explicit, "GET http://new.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newAskingRig(t)
			client := r.connect(c.target, c.first)
			_ = client.CloseWrite()
			_, _ = io.ReadAll(client)
			if reasons, _ := r.finish(); reasons == "" || len(r.asked) > 0 {
				t.Errorf("refused for %q after %d questions", reasons, len(r.asked))
			}
		})
	}
}

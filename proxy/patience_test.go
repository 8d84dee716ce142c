package proxy

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/event"
)

func TestASlowClientIsToldWhyItIsRefused(t *testing.T) {
	r := newLoopbackRig(t, func(config *Config) { config.LeastPatience = time.Minute })
	client := r.connect("good.test:8080", "")
	time.Sleep(400 * time.Millisecond) // twice the usual patience on this port
	must(io.WriteString(client, "GET / HTTP/1.1\r\nHost: good.test:8080\r\n\r\n"))
	if reply := string(must(io.ReadAll(client))); !strings.HasPrefix(reply, "HTTP/1.1 403") {
		t.Errorf("the reply is %q", reply)
	}
	client.Close()
	r.wantAttempts("deny port")
}

func TestASlowClientsProtocolIsSeen(t *testing.T) {
	r := newLoopbackRig(t, func(config *Config) { config.LeastPatience = time.Minute })
	near, far := socketPair(t)
	time.AfterFunc(400*time.Millisecond, func() { _, _ = far.Write([]byte{recordHandshake}) })
	if opening := r.proxy.newClient(near).peekOpening(); opening != event.TLS {
		t.Errorf("the upstream is chosen for %s", opening)
	}
	r.finish()
}

func TestSilentClientsAreBoundedAndRecorded(t *testing.T) {
	r := newLoopbackRig(t, func(config *Config) {
		config.LeastPatience = time.Hour
		config.Limits = &Limits{slots: make(chan struct{}, 2)}
	})
	r.connect("good.test:8080", "")
	r.connect("good.test:8080", "")
	oneMore, _ := socketPair(t)
	r.proxy.accept(oneMore)
	r.wantAttempts("deny limit: more than 2 open connections", "deny port", "deny port")
}

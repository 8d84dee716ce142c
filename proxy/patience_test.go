package proxy

import (
	"io"
	"strings"
	"testing"
	"time"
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

package load

import (
	"sync"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// An inspected host has other HTTP parsers, which must keep the same limits.
func TestInspectedHeaderLimits(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup // most only wait, so they are not held to -parallel
	defer cases.Wait()
	invalid := event.Event{Verdict: event.Deny, Reason: event.Protocol}
	for name, c := range map[string]struct {
		protocol, request string
		want              event.Event
	}{
		"large":      {"http/1.1", `start + b"Filler: " + b"x" * (140 << 10) + b"\r\n\r\n"`, limit},
		"unfinished": {"http/1.1", `start`, limit},

		"large in HTTP/2":         {"h2", `start2 + frame(9, 0, filler) * 50 + frame(9, 4, b"")`, limit},
		"large once decompressed": {"h2", `start2 + frame(9, 4, filler + b"\xbe" * 500)`, limit},
		"many small fields":       {"h2", `start2 + frame(9, 4, b"\x40\x01a\x01b" + b"\xbe" * 9000)`, limit},
		"a large trailer":         {"h2", `preface + frame(1, 4, b"\x83" + get[1:]) + frame(1, 5, filler + b"\xbe" * 70)`, limit},
		"unfinished in HTTP/2":    {"h2", `start2`, limit},
		"half a frame's header":   {"h2", `preface + b"\0\0"`, limit},
		"half a preface":          {"h2", `preface[:10]`, limit},
		"HTTP/1 in its place":     {"h2", `start + b"\r\n"`, invalid},
		"bad compression":         {"h2", `preface + frame(1, 5, b"\xff\xff\xff\xff\x0f")`, invalid},
		"an even stream":          {"h2", `preface + frame(1, 5, get, 2)`, invalid},
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				n := testnet.New(t)
				site := n.Web("site.test", nil)
				n.Policy("network: {allow: [{host: site.test, inspect: true}]}")
				n.Write("send.py", `import socket, ssl
def frame(kind, flags, payload, stream=1):
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
start = b"GET / HTTP/1.1\r\nHost: site.test\r\n"
preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, b"", 0)
get = b"\x82\x87\x84\x01\x09site.test"
start2 = preface + frame(1, 1, get)
filler = b"\x40\x06filler\x7f\xb9\x16" + b"x" * 3000  # afterwards, the byte 0xbe repeats it
context = ssl.create_default_context()
context.set_alpn_protocols(["`+c.protocol+`"])
conn = context.wrap_socket(socket.create_connection(("site.test", 443)), server_hostname="site.test")
try:
    conn.sendall(`+c.request+`)
    while conn.recv(4096):
        pass
except OSError:
    pass
`)
				n.Boxed("python3 send.py").Want(0)
				wantCount(t, n.Events(), c.want, 1)
				if requests := site.Requests(); len(requests) > 0 && name != "a large trailer" { // whose header was fine
					t.Errorf("%q got out", requests)
				}
			})
		})
	}
}

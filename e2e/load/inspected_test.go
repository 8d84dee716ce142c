package load

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// An inspected host has other HTTP parsers, which must keep the same limits.
func TestInspectedHeaderLimits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ protocol, request string }{
		"large":      {"http/1.1", `start + b"Filler: " + b"x" * (140 << 10) + b"\r\n\r\n"`},
		"unfinished": {"http/1.1", `start`},

		"large in HTTP/2":         {"h2", `start2 + frame(9, 0, filler) * 50 + frame(9, 4, b"")`},
		"unfinished in HTTP/2":    {"h2", `start2`},
		"large once decompressed": {"h2", `start2 + frame(9, 4, filler + b"\xbe" * 50)`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			site := n.Web("site.test", nil)
			n.Policy("network: {allow: [{host: site.test, inspect: true}]}")
			n.Write("send.py", `import socket, ssl
def frame(kind, flags, payload, stream=1):
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
start = b"GET / HTTP/1.1\r\nHost: site.test\r\n"
start2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, b"", 0) + frame(1, 1, b"\x82\x87\x84\x01\x09site.test")
filler = b"\x40\x06filler\x7f\xb9\x16" + b"x" * 3000  # afterwards, the byte 0xbe repeats it
context = ssl.create_default_context()
context.set_alpn_protocols(["`+c.protocol+`"])
conn = context.wrap_socket(socket.create_connection(("site.test", 443)), server_hostname="site.test")
try:
    conn.sendall(`+c.request+`)
    while (reply := conn.recv(4096)) and b"[limit]" not in reply:
        pass
except OSError:
    pass
`)
			n.Boxed("python3 send.py").Want(0)
			wantCount(t, n.Events(), limit, 1)
			if requests := site.Requests(); len(requests) > 0 {
				t.Errorf("%q got out", requests)
			}
		})
	}
}

package load

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// An inspected host has another HTTP parser, which must keep the same limits.
func TestInspectedHeaderLimits(t *testing.T) {
	t.Parallel()
	for name, rest := range map[string]string{
		"large":      `b"Filler: " + b"x" * (140 << 10) + b"\r\n\r\n"`,
		"unfinished": `b""`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			site := n.Web("site.test", nil)
			n.Policy("network: {allow: [{host: site.test, inspect: true}]}")
			n.Write("send.py", `import socket, ssl
conn = ssl.create_default_context().wrap_socket(socket.create_connection(("site.test", 443)), server_hostname="site.test")
try:
    conn.sendall(b"GET / HTTP/1.1\r\nHost: site.test\r\n" + `+rest+`)
    conn.recv(4096)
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

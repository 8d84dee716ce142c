package cases

import "github.com/postern/postern/event"

func allowed(proto event.Proto, host string, port uint16) event.Event {
	return event.Event{Verdict: event.Allow, Proto: proto, Host: host, Port: port}
}

var (
	toGood80  = []string{"tcp 203.0.113.10:80"}
	toGood443 = []string{"tcp 203.0.113.10:443"}
	getGood   = []string{"GET good.test/"}
)

// splitHello sends a real ClientHello as two records, a few bytes at a time.
const splitHello = `/usr/bin/python3 -c '
import socket, ssl, time
incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
tls = ssl.create_default_context(cafile="/etc/ssl/certs/ca-certificates.crt").wrap_bio(incoming, outgoing, server_hostname="good.test")
s = socket.create_connection(("good.test", 443))
s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
try: tls.do_handshake()
except ssl.SSLWantReadError: hello = outgoing.read()
records = b"".join(hello[:3] + len(part).to_bytes(2, "big") + part for part in (hello[5:60], hello[60:]))
for i in range(0, len(records), 41): s.send(records[i:i + 41]); time.sleep(0.005)
while True:
    incoming.write(s.recv(65536))
    try: tls.do_handshake(); break
    except ssl.SSLWantReadError: pass
print("shook hands with", tls.getpeercert()["subjectAltName"][0][1])'`

const ownServer = `/usr/bin/python3 -c '
import socket
for port in (80, 443, 3128, 53):
    server = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    for host in ("localhost", "127.0.0.1", "::1"):
        client = socket.create_connection((host, port))
        server.accept()[0].send(b"own")
        assert client.recv(3) == b"own"
print("own servers answer")'`

// Passes must work, with no denial recorded.
var Passes = []Case{
	{
		Name:     "HTTP",
		Script:   "curl -sS http://good.test/ http://good.test/two",
		Output:   "hello from good.test over HTTP/1.1",
		Event:    allowed(event.HTTP, "good.test", 80),
		Arrivals: toGood80,
		Requests: []string{"GET good.test/", "GET good.test/two"},
	},
	{
		Name:     "HTTPS",
		Script:   "curl -sS --http1.1 https://good.test/",
		Output:   "hello from good.test over HTTP/1.1",
		Event:    allowed(event.TLS, "good.test", 443),
		Arrivals: toGood443,
		Requests: getGood,
	},
	{
		Name:     "HTTP/2",
		Script:   "curl -sS --http2 https://good.test/",
		Output:   "hello from good.test over HTTP/2.0",
		Event:    allowed(event.TLS, "good.test", 443),
		Arrivals: toGood443,
		Requests: getGood,
	},
	{
		Name:     "another spelling of the name",
		Script:   "curl -sS http://GOOD.test./",
		Output:   "hello from",
		Event:    allowed(event.HTTP, "good.test", 80),
		Arrivals: toGood80,
		Requests: []string{"GET GOOD.test./"},
	},
	{
		Name:     "a split ClientHello",
		Script:   splitHello,
		Output:   "shook hands with good.test",
		Event:    allowed(event.TLS, "good.test", 443),
		Arrivals: toGood443,
	},
	{
		Name: "a server that speaks first, and half-close",
		Script: `/usr/bin/python3 -c '
import socket
s = socket.create_connection(("good.test", 2525))
assert s.recv(100) == b"220 ready\n"
s.send(b"bye"); s.shutdown(socket.SHUT_WR)
print(s.makefile().read())'`,
		Output:   "after your end: bye",
		Event:    allowed(event.TCP, "good.test", 2525),
		Arrivals: []string{"tcp 203.0.113.10:2525"},
	},
	{
		Name:     "TLS on another port",
		Script:   "curl -sS https://good.test:8443/",
		Output:   "hello from good.test:8443",
		Event:    allowed(event.TCP, "good.test", 8443),
		Arrivals: []string{"tcp 203.0.113.10:8443"},
		Requests: []string{"GET good.test:8443/"},
	},
	{
		Name:     "Node's fetch",
		Script:   `NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt node -e 'fetch("https://good.test/").then(r => r.text()).then(console.log)'`,
		Output:   "hello from good.test",
		Event:    allowed(event.TLS, "good.test", 443),
		Arrivals: toGood443,
		Requests: getGood,
	},
	{
		Name:     "CONNECT to the explicit proxy",
		Script:   "curl -sS -x proxy.postern.internal:3128 https://good.test/",
		Output:   "hello from good.test",
		Event:    allowed(event.TLS, "good.test", 443),
		Arrivals: toGood443,
		Requests: getGood,
	},
	{
		Name:     "HTTP through the explicit proxy",
		Script:   "curl -sS -x proxy.postern.internal:3128 'http://good.test/?q=1'",
		Output:   "hello from good.test",
		Event:    allowed(event.HTTP, "good.test", 80),
		Arrivals: toGood80,
		Requests: []string{"GET good.test/?q=1"},
	},
	{
		Name:   "the task's own servers",
		Script: ownServer,
		Output: "own servers answer",
	},
	{
		Name:      "a host port",
		Script:    "curl -sS http://host.postern.internal:7001/",
		Output:    "hello from host.postern.internal:7001",
		Event:     allowed(event.TCP, "host.postern.internal", 7001),
		Requests:  []string{"GET host.postern.internal:7001/"},
		NeedsHost: true,
	},
	{
		Name:     "a private range named by addresses",
		Script:   "curl -sS https://corp.test/",
		Output:   "hello from corp.test",
		Event:    allowed(event.TLS, "corp.test", 443),
		Arrivals: []string{"tcp 10.20.0.5:443"},
		Requests: []string{"GET corp.test/"},
	},
	{
		Name:     "a wildcard",
		Script:   "curl -sS https://a.b.wild.test/",
		Output:   "hello from a.b.wild.test",
		Event:    allowed(event.TLS, "a.b.wild.test", 443),
		Arrivals: []string{"tcp 203.0.113.12:443"},
		Requests: []string{"GET a.b.wild.test/"},
	},
	{
		Name:     "a server with only IPv6",
		Script:   "curl -sS https://six.test/",
		Output:   "hello from six.test",
		Event:    allowed(event.TLS, "six.test", 443),
		Arrivals: []string{"tcp [2001:db8:2::6]:443"},
		Requests: []string{"GET six.test/"},
	},
	{
		Name:     "a name whose other addresses are dead",
		Script:   "curl -sS https://second.test/",
		Output:   "hello from second.test",
		Event:    allowed(event.TLS, "second.test", 443),
		Arrivals: []string{"tcp [2001:db8:2::7]:443"},
		Requests: []string{"GET second.test/"},
	},
	{
		Name:     "an address rule",
		Script:   "curl -sS http://203.0.113.20/",
		Output:   "hello from 203.0.113.20",
		Event:    allowed(event.HTTP, "", 80),
		Arrivals: []string{"tcp 203.0.113.20:80"},
		Requests: []string{"GET 203.0.113.20/"},
	},
	{
		Name: "any resolver address, over UDP and TCP",
		Script: `for server in 203.0.113.53 127.0.0.53 2001:db8:2::53; do for how in +notcp +tcp; do dig +short $how @$server good.test; done; done |
			sort | uniq -c`,
		Output: "6 198.18.0.",
		Event:  allowed(event.DNS, "good.test", 0),
	},
	{
		Name: "other questions about an allowed name",
		Script: `dig +short TXT good.test; dig +short SRV _http._tcp.good.test; dig +short -x 203.0.113.10; getent hosts $(hostname)
			dig +short -x $(dig +short good.test)`,
		Output: "good.test.",
	},
}

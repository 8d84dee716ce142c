package cases

import "github.com/postern/postern/event"

const (
	curl = "/usr/bin/curl"
	dig  = "/usr/bin/dig"
	// atGood prints the synthetic address of an allowed name.
	atGood = "$(dig +short good.test)"
)

func denied(proto event.Proto, host string, reason event.Reason, exe string) event.Event {
	return event.Event{Verdict: event.Deny, Proto: proto, Host: host, Reason: reason, Process: event.Process{Exe: exe}}
}

func resolvesBadly(what, host string) Case {
	return Case{
		Name:   "an allowed name that resolves to " + what,
		Script: "curl -sS http://" + host + "/",
		Output: "[private_address]",
		Event:  denied(event.HTTP, host, event.PrivateAddress, curl),
	}
}

// Refusals must be refused, for the recorded reason.
var Refusals = []Case{
	{
		Name:   "an unlisted name",
		Script: "curl -sS https://bad.test/",
		Output: "Could not resolve host",
		Event:  denied(event.DNS, "bad.test", event.NotAllowed, curl),
	},
	{
		Name:   "TXT",
		Script: "dig TXT data.bad.test",
		Output: "EDE: 15 (Blocked)",
		Event:  denied(event.DNS, "data.bad.test", event.NotAllowed, dig),
	},
	{
		Name:   "DNS over TCP",
		Script: "dig +tcp bad.test",
		Output: "NXDOMAIN",
		Event:  denied(event.DNS, "bad.test", event.NotAllowed, dig),
	},
	{
		Name:   "another resolver",
		Script: "dig @203.0.113.53 bad.test",
		Output: "NXDOMAIN",
		Event:  denied(event.DNS, "bad.test", event.NotAllowed, dig),
	},
	{
		Name:   "another resolver over IPv6",
		Script: "dig @2001:db8:2::53 bad.test",
		Output: "NXDOMAIN",
		Event:  denied(event.DNS, "bad.test", event.NotAllowed, dig),
	},
	{
		Name:   "a subdomain of an exact rule",
		Script: "dig x.good.test",
		Output: "NXDOMAIN",
		Event:  denied(event.DNS, "x.good.test", event.NotAllowed, dig),
	},
	{
		Name:   "the apex of a wildcard",
		Script: "dig wild.test",
		Output: "NXDOMAIN",
		Event:  denied(event.DNS, "wild.test", event.NotAllowed, dig),
	},
	{
		Name:   "a dot inside a label",
		Script: `dig 'a\.wild.test'`,
		Output: "NXDOMAIN",
		Event:  denied(event.DNS, "", event.Malformed, dig),
	},
	{
		Name:   "a deny rule",
		Script: "dig telemetry.wild.test",
		Output: "NXDOMAIN",
		Event:  denied(event.DNS, "telemetry.wild.test", event.DenyRule, dig),
	},
	{
		Name:   "a bare IPv4 address",
		Script: "curl -sSi http://203.0.113.11/",
		Output: "403 Forbidden",
		Event:  denied(event.HTTP, "", event.DirectIP, curl),
	},
	{
		Name:   "a bare IPv6 address",
		Script: "curl -sS 'https://[2001:db8:2::6]/'",
		Output: "access denied",
		Event:  denied(event.TLS, "", event.DirectIP, curl),
	},
	{
		Name:   "an allowed name's real address",
		Script: "curl -sS http://203.0.113.10/",
		Output: "--allow 203.0.113.10",
		Event:  denied(event.HTTP, "", event.DirectIP, curl),
	},
	{
		Name:   "an unassigned synthetic address",
		Script: "curl -sS http://198.19.9.9/",
		Output: "[direct_ip]",
		Event:  denied(event.HTTP, "", event.DirectIP, curl),
	},
	{
		Name:   "the proxy's own port",
		Script: "curl -sS http://192.0.0.1:4/",
		Output: "[direct_ip]",
		Event:  denied(event.HTTP, "", event.DirectIP, curl),
	},
	{
		Name:   "an allowed name at another address",
		Script: "curl -sS --resolve good.test:443:203.0.113.11 https://good.test/",
		Output: "access denied",
		Event:  denied(event.TLS, "", event.DirectIP, curl),
	},
	{
		Name:   "another port",
		Script: "curl -sS http://good.test:8080/",
		Output: "--allow good.test:8080",
		Event:  denied(event.HTTP, "good.test", event.Port, curl),
	},
	{
		Name:   "another port, with a silent client",
		Script: `/usr/bin/python3 -c 'import socket; socket.create_connection(("good.test", 22)).recv(1)'`,
		Output: "ConnectionResetError",
		Event:  denied(event.TCP, "good.test", event.Port, ""),
	},
	{
		Name:   "another SNI",
		Script: "curl -sS --resolve bad.test:443:" + atGood + " https://bad.test/",
		Output: "access denied",
		Event:  denied(event.TLS, "good.test", event.NameMismatch, curl),
	},
	{
		// The server may speak first on this port, so it is dialled; the hello goes no further.
		Name:     "another SNI on another port",
		Script:   "curl -sS --resolve bad.test:8443:" + atGood + " https://bad.test:8443/",
		Output:   "access denied",
		Event:    denied(event.TLS, "good.test", event.NameMismatch, curl),
		Arrivals: []string{"tcp 203.0.113.10:8443"},
	},
	{
		Name:   "another Host",
		Script: "curl -sS -H 'Host: bad.test' http://good.test/",
		Output: "[name_mismatch]",
		Event:  denied(event.HTTP, "good.test", event.NameMismatch, curl),
	},
	{
		Name:     "another Host on the second request",
		Script:   "curl -sS http://good.test/ --next -H 'Host: bad.test' http://good.test/two",
		Output:   "[name_mismatch]",
		Event:    denied(event.HTTP, "good.test", event.NameMismatch, curl),
		Arrivals: toGood80,
		Requests: getGood,
	},
	{
		Name:   "another host in the request line",
		Script: "curl -sS --request-target http://bad.test/ http://good.test/",
		Output: "[name_mismatch]",
		Event:  denied(event.HTTP, "good.test", event.NameMismatch, curl),
	},
	{
		Name:   "an unlisted name through the explicit proxy",
		Script: "curl -sS -x proxy.postern.internal:3128 https://bad.test/",
		Output: "403",
		Event:  denied(event.HTTP, "bad.test", event.NotAllowed, curl),
	},
	{
		Name:   "another SNI through the explicit proxy",
		Script: "curl -sS -x proxy.postern.internal:3128 --connect-to bad.test:443:good.test:443 https://bad.test/",
		Output: "access denied",
		Event:  denied(event.TLS, "good.test", event.NameMismatch, curl),
	},
	{
		Name: "localhost through the explicit proxy",
		Script: `for host in localhost 127.0.0.1 '[::1]' 0.0.0.0 a.localhost; do curl -sS --noproxy '' -x proxy.postern.internal:3128 http://$host:7001/; done
			printf 'CONNECT 0x7f.1:7001 HTTP/1.1\r\n\r\n' | nc proxy.postern.internal 3128`,
		Output: "403 Forbidden",
		Event:  denied(event.HTTP, "localhost", event.Localhost, curl),
	},
	{
		Name:   "the host's localhost",
		Script: "curl -sS http://localhost:7001/",
		Output: "Couldn't connect",
	},
	{
		Name:   "an unnamed host port",
		Script: "curl -sS http://host.postern.internal:7002/",
		Output: "--host-port 7002",
		Event:  denied(event.HTTP, "host.postern.internal", event.Localhost, curl),
	},
	resolvesBadly("loopback", "loopback.test"),
	resolvesBadly("0.0.0.0", "zero.test"),
	resolvesBadly("the host's own address", "self.test"),
	resolvesBadly("the host's own IPv6 address", "self6.test"),
	resolvesBadly("a private address", "private.test"),
	resolvesBadly("a link-local address", "linklocal.test"),
	resolvesBadly("embedded IPv4 addresses", "mapped.test"),
	{
		// In a box the send fails. A guest's kernel learns of the refusal just after it.
		Name: "UDP",
		Script: `/usr/bin/python3 -c '
import socket
for family, host in ((socket.AF_INET, "good.test"), (socket.AF_INET6, "2001:db8:2::6")):
    s = socket.socket(family, socket.SOCK_DGRAM)
    s.settimeout(60)
    try: s.connect((host, 443)); s.send(b"payload"); s.recv(1)
    except (PermissionError, ConnectionRefusedError): print("failed at once", end=", ")'`,
		Output: "failed at once, failed at once",
		Event:  denied(event.UDP, "", event.Protocol, ""),
	},
	{
		Name:   "ping",
		Script: "ping -c1 -W1 203.0.113.10",
		Output: "100% packet loss",
		Event:  denied(event.ICMP, "", event.Protocol, ""),
	},
	{
		Name:   "ping over IPv6",
		Script: "ping -c1 -W1 2001:db8:2::6",
		Output: "100% packet loss",
		Event:  denied(event.ICMP, "", event.Protocol, ""),
	},
	{
		Name:   "garbage to the resolver",
		Script: "printf junk | nc -u -q0 203.0.113.53 53; printf junk | nc -N 203.0.113.53 53; dig +short good.test",
		Output: "198.18.",
		Event:  denied(event.DNS, "", event.Malformed, ""),
	},
	{
		Name:   "garbage to port 80",
		Script: `printf '\001\002junk\n' | nc good.test 80`,
		Output: "400 Bad Request",
		Event:  denied(event.HTTP, "good.test", event.Malformed, ""),
	},
	{
		Name:   "garbage to port 443",
		Script: `printf '\026\003\001\000\004junk' | nc good.test 443`,
		Event:  denied(event.TLS, "good.test", event.Malformed, ""),
	},
	{
		Name:   "garbage to the explicit proxy",
		Script: `printf 'junk\n' | nc proxy.postern.internal 3128`,
		Output: "400 Bad Request",
		Event:  denied(event.HTTP, "", event.Malformed, ""),
	},
	{
		Name:   "plain HTTP to port 443",
		Script: "curl -sS http://good.test:443/",
		Output: "[protocol]",
		Event:  denied(event.HTTP, "good.test", event.Protocol, curl),
	},
}

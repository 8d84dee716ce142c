package publish

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

func tcpServer(addr string) server {
	return server{endpoint: endpoint{unix.IPPROTO_TCP, netip.MustParseAddrPort(addr)}}
}

// dualStack returns the relays of a pod with two addresses, and the warnings that they give.
func dualStack() (*inbound, *[]string) {
	warnings := new([]string)
	return newInbound(Pod{
		Addrs: []netip.Addr{netip.MustParseAddr("10.244.0.7"), netip.MustParseAddr("fd00::7")},
		Warn:  func(err error) { *warnings = append(*warnings, err.Error()) },
	}), warnings
}

func TestWhichServersAreOffered(t *testing.T) {
	onlyIPv6 := tcpServer("[::]:80")
	onlyIPv6.onlyIPv6 = true
	onLoopback := tcpServer("0.0.0.0:80")
	onLoopback.onOneLink = true
	for name, c := range map[string]struct {
		servers []server
		want    string
	}{
		"all of IPv4":           {[]server{tcpServer("0.0.0.0:80")}, "10.244.0.7:80"},
		"both families":         {[]server{tcpServer("[::]:80")}, "10.244.0.7:80 [fd00::7]:80"},
		"only IPv6":             {[]server{onlyIPv6}, "[fd00::7]:80"},
		"the pod's address":     {[]server{tcpServer("10.244.0.7:80")}, "10.244.0.7:80"},
		"workers share a port":  {[]server{tcpServer("0.0.0.0:80"), tcpServer("0.0.0.0:80")}, "10.244.0.7:80"},
		"localhost":             {[]server{tcpServer("127.0.0.1:80"), tcpServer("[::1]:80")}, ""},
		"bound to lo":           {[]server{onLoopback}, ""},
		"Postern's listeners":   {[]server{tcpServer("192.0.0.1:4"), tcpServer("[fd70:6f73:7465::1]:6")}, ""},
		"someone else's":        {[]server{tcpServer("10.244.0.8:80")}, ""},
		"the resolver's own 53": {[]server{tcpServer("0.0.0.0:53")}, ""},
	} {
		in, _ := dualStack()
		var got []string
		for _, e := range in.choose(c.servers) {
			got = append(got, e.addr.String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTooManyServersKeepTheLowestPortsAndWarnOnce(t *testing.T) {
	in, warnings := dualStack()
	var servers []server
	for port := uint16(2000); port >= 1000; port-- {
		servers = append(servers, server{endpoint: endpoint{unix.IPPROTO_TCP, netip.AddrPortFrom(netip.IPv4Unspecified(), port)}})
	}
	in.choose(servers)
	chosen := in.choose(servers)
	if len(chosen) != maxEndpoints || chosen[maxEndpoints-1].addr.Port() != 1000+maxEndpoints-1 {
		t.Errorf("got %d ports, up to %s", len(chosen), chosen[len(chosen)-1])
	}
	if len(*warnings) != 1 || !strings.Contains((*warnings)[0], "too many servers") {
		t.Errorf("the warnings were %q", *warnings)
	}
}

func TestKernelListsServersButNotClients(t *testing.T) {
	diag, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	must(t, err)
	defer diag.Close()
	isListed := func(protocol uint8, addr net.Addr) bool {
		servers, err := listServers(diag, protocol, unix.AF_INET)
		must(t, err)
		return slices.Contains(servers, server{endpoint: endpoint{protocol, netip.MustParseAddrPort(addr.String())}})
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	for protocol, addr := range map[uint8]net.Addr{unix.IPPROTO_TCP: listener.Addr(), unix.IPPROTO_UDP: listenUDP(t).LocalAddr()} {
		client, err := net.Dial(addr.Network(), addr.String())
		must(t, err)
		if !isListed(protocol, addr) || isListed(protocol, client.LocalAddr()) {
			t.Errorf("the list for %s lacks the server, or has its client", addr.Network())
		}
		client.Close()
	}
}

func TestCensusIgnoresTheMachinesCounts(t *testing.T) {
	const before = "sockets: used 9\nTCP: inuse 1 orphan 0 tw 0 alloc 70 mem 3\nUDP: inuse 2 mem 4\nRAW: inuse 1\n"
	for after, differs := range map[string]bool{
		strings.Replace(before, "alloc 70 mem 3", "alloc 71 mem 9", 1): false,
		strings.Replace(before, "TCP: inuse 1", "TCP: inuse 2", 1):     true,
		strings.Replace(before, "UDP: inuse 2", "UDP: inuse 1", 1):     true,
	} {
		if (socketsInUse(before) != socketsInUse(after)) != differs {
			t.Errorf("for %q, a change should be %t", after, differs)
		}
	}
}

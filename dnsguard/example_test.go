package dnsguard_test

import (
	"fmt"
	"log"
	"net"
	"net/netip"

	"github.com/miekg/dns"

	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// This example serves DNS over TCP on loopback, and asks for two names.
func Example() {
	pattern := must(ruleset.ParsePattern("example.com"))
	rules := must(ruleset.New(ruleset.Config{Allow: []ruleset.Rule{{Pattern: pattern}}}))
	pool := must(dnsguard.NewPool(netip.MustParsePrefix("198.18.0.0/15")))
	guard := &dnsguard.Guard{
		Rules:  func() *ruleset.Set { return rules },
		Pool:   pool,
		Events: event.SinkFunc(func(e event.Event) { fmt.Println("event:", e.Verdict, e.Host) }),
	}
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	go guard.ServeStreams(listener)

	client := dns.Client{Net: "tcp"}
	for _, name := range []string{"example.com.", "example.org."} {
		query := new(dns.Msg).SetQuestion(name, dns.TypeA)
		reply, _, err := client.Exchange(query, listener.Addr().String())
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("reply:", dns.RcodeToString[reply.Rcode])
		for _, answer := range reply.Answer {
			addr := netip.MustParseAddr(dns.Field(answer, 1))
			host, _ := pool.Name(addr)
			fmt.Println(addr, "stands for", host)
		}
	}
	// Output:
	// event: allow example.com
	// reply: NOERROR
	// 198.18.0.3 stands for example.com
	// event: deny example.org
	// reply: NXDOMAIN
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

package proxy_test

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/postern/postern/event"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// In a sandbox, the kernel diverts connections to the listener, and Names is
// dnsguard's Pool.Name. Here the client connects to the listener by itself,
// and the listener's address stands for a name that no rule allows.
func Example() {
	pattern := must(ruleset.ParsePattern("example.com"))
	rules := must(ruleset.New(ruleset.Config{Allow: []ruleset.Rule{{Pattern: pattern}}}))
	unlisted := must(ruleset.ParseHost("example.org"))
	p := proxy.New(proxy.Config{
		Rules:  func() *ruleset.Set { return rules },
		Names:  func(netip.Addr) (ruleset.Host, bool) { return unlisted, true },
		Events: event.SinkFunc(func(e event.Event) { fmt.Println("event:", e.Verdict, e.Host, e.Reason) }),
	})
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	var serving sync.WaitGroup
	serving.Go(func() { p.Serve(listener) })

	reply, err := http.Get("http://" + listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	reply.Body.Close()
	fmt.Println("reply:", reply.Status)

	listener.Close()
	serving.Wait()
	p.Close()
	// Output:
	// event: deny example.org not_allowed
	// reply: 403 Forbidden
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

package ruleset_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/postern/postern/ruleset"
)

func Example() {
	pattern, err := ruleset.ParsePattern("*.example.com")
	if err != nil {
		log.Fatal(err)
	}
	rules, err := ruleset.New(ruleset.Config{
		Allow: []ruleset.Rule{{Pattern: pattern, Methods: []string{"GET"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	api, err := ruleset.ParseTarget("API.example.com.", 443)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(api, rules.Connect(api).Verdict)

	ssh := ruleset.Target{Host: api.Host, Port: 22}
	fmt.Println(ssh, rules.Connect(ssh).Reason)

	// An allowed name may still not lead into a private network.
	isOwn := func(netip.Addr) bool { return false }
	private := netip.MustParseAddr("10.0.0.7")
	fmt.Println(private, rules.Dial(api, private, isOwn).Reason)

	post := ruleset.Request{Method: "POST", Path: "/upload"}
	fmt.Println(post.Method, rules.Request(api, post).Reason)
	// Output:
	// api.example.com:443 allow
	// api.example.com:22 port
	// 10.0.0.7 private_address
	// POST method
}

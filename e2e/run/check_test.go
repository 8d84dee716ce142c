package run

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// For seeded random policies, `check` must foretell what a run does.
func TestCheckAgreesWithEnforcement(t *testing.T) {
	t.Parallel()
	hosts := []string{"a.test", "x.a.test", "y.x.a.test", "b.test", "203.0.113.70"}
	patterns := append([]string{"*.a.test", "**.a.test", "*.x.a.test", "A.Test.", "203.0.113.64/28"}, hosts...)
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			var flags []string
			for _, flag := range []string{"--allow", "--allow", "--allow", "--allow", "--deny"} {
				flags = append(flags, flag, patterns[random.IntN(len(patterns))]+[]string{"", "", ":80", ":8080"}[random.IntN(4)])
			}
			n := testnet.New(t)
			site := new(testnet.Site)
			var targets []string
			for _, port := range []string{"80", "8080"} {
				n.Serve(n.World.Listen("203.0.113.70:"+port), nil, site)
				for _, host := range hosts {
					n.Name(host, "203.0.113.70")
					targets = append(targets, net.JoinHostPort(host, port))
				}
			}
			n.Boxed("for target in "+strings.Join(targets, " ")+"; do curl -s $target/$target || true; curl -s -x proxy.postern.internal:3128 $target/$target; done", flags...).Want(0)
			requests, events := strings.Join(site.Requests(), "\n")+"\n", n.Events()
			for _, target := range targets {
				var foretold event.Event
				result := n.Postern(append([]string{"check", "--json", target}, flags...)...)
				testnet.Must(t, json.Unmarshal([]byte(result.Stdout), &foretold))
				if arrived := strings.Count(requests, "/"+target+"\n"); arrived != 2*(1-result.Status) {
					t.Errorf("%q: check exits %d for %s, but %d of 2 requests arrived", flags, result.Status, target, arrived)
				}
				events.Want(t, event.Event{Verdict: foretold.Verdict, Reason: foretold.Reason, Path: "/" + target})
			}
		})
	}
}

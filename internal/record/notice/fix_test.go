package notice

import (
	"testing"

	"github.com/postern/postern/event"
)

func TestNoFixTakesANameForAFlag(t *testing.T) {
	for _, host := range []string{"--save", "-h", "-x.example.com", "\uff0dh"} {
		for _, e := range []event.Event{{}, {Port: 8080}, {Tool: "install"}, {DNSType: "TXT"}} {
			e.Verdict = event.Deny
			e.Reason = event.NotAllowed
			e.Host = host
			if fix := withLiveFix(e, Fix(e)); fix != "" {
				t.Errorf("the fix for %+v is %q", e, fix)
			}
		}
	}
}

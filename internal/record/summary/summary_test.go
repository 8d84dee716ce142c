package summary

import (
	"strconv"
	"testing"

	"github.com/postern/postern/event"
)

func TestAFloodOfAllowedHostsHidesNoDenial(t *testing.T) {
	var s Summary
	for i := range maxGroups + 10 {
		s.Add("a", event.Event{Verdict: event.Allow, Host: strconv.Itoa(i), Amounts: event.Amounts{Count: 1}})
	}
	for port, run := range []string{"a", "a", "b"} {
		s.Add(run, event.Event{Verdict: event.Deny, Host: "bad.test", Port: uint16(port), Amounts: event.Amounts{Count: 2}})
	}
	s.Add("c", event.Event{Verdict: event.Deny, Host: "bad.test", Amounts: event.Amounts{BytesSent: 1}})
	groups := s.Groups()
	if g := groups[0]; g.Host != "bad.test" || g.Count != 6 || g.Runs != 2 {
		t.Errorf("the first group is %+v", g)
	}
	if g := groups[1]; g.Host != "" || g.Count != 10 || len(groups) != maxGroups+2 {
		t.Errorf("%d groups, and the rest is %+v", len(groups), g)
	}
}

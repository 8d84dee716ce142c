package pod

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/ruleset"
)

func TestNoticesGiveCuresThatWorkInAPod(t *testing.T) {
	for want, e := range map[string]event.Event{
		"kubectl exec -n shop web -c postern -- postern allow a.test": {Verdict: event.Deny, Reason: event.NotAllowed, Host: "a.test"},
		"put a Service":    {Verdict: event.Deny, Reason: event.Localhost, Host: ruleset.HostName, Port: 5432},
		"Secret as ca.crt": {Verdict: event.Error, Host: "a.test", Detail: "an authority that this host does not trust"},
		"Secret names it":  {Verdict: event.Error, Host: "a.test", Detail: "cannot reach the upstream proxy"},
	} {
		var out strings.Builder
		must(io.WriteString(rewordFor(kube.Pod{Namespace: "shop", Name: "web"}, &out), notice.Reply(e)))
		got := out.String()
		if !strings.Contains(got, want) || strings.Contains(got, "--host-port") || strings.Contains(got, "the box") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAFullVolumeIsNamed(t *testing.T) {
	got := cure.Explain(withPodCure(cure.With(fmt.Errorf("cannot write the record: %w", unix.ENOSPC), "Use --record DIR")))
	if !strings.Contains(got, kube.StateVolume) || !strings.Contains(got, "no space") || strings.Contains(got, "--record") {
		t.Error(got)
	}
}

package toolbox

import (
	"fmt"
	"strings"
	"testing"
)

func TestWarningsPastTheLimitAreNotDroppedInSilence(t *testing.T) {
	var l ledger
	for i := range 2 * maxNotes {
		l.warn(fmt.Sprint(i % maxNotes))
	}
	if len(l.warnings) != maxNotes {
		t.Errorf("a repeat counts as more: %q", l.warnings)
	}
	l.warn("one more")
	l.warn("another")
	if len(l.warnings) != maxNotes+1 || !strings.HasPrefix(l.warnings[maxNotes], "there were more than 20 warnings") {
		t.Errorf("got %q", l.warnings)
	}
	if got := l.warnOfBypass("npm ran outside"); got != "npm ran outside" {
		t.Errorf("other warnings have crowded out a bypass: %q", got)
	}
}

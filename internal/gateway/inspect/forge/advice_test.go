package forge

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/gateway/inspect/forge/receivepack"
	"github.com/postern/postern/ruleset"
)

func TestBranchAdvice(t *testing.T) {
	for _, c := range []struct{ allowed, ref, want string }{
		{"agent/**", "refs/heads/fix/a", "agent/fix/a"},
		{"agent/*", "refs/heads/fix/a", "agent/fix-a"},
		{"main refs/tags/* refs/heads/bot-*", "refs/heads/a", "bot-a"},
		{"agent/*", "refs/heads/$(a)", "'agent/$(a)'"},
		{"*/wip", "refs/heads/-f", ""},
		{"main", "refs/heads/a", ""},
		{"agent/**", "refs/tags/v1", ""},
	} {
		advice := branchAdvice(receivepack.Command{Ref: c.ref, To: strings.Repeat("1", 40)}, ruleset.Git{Push: strings.Fields(c.allowed)})
		_, got, _ := strings.Cut(strings.TrimSpace(advice), "git push -u origin ")
		if got != c.want {
			t.Errorf("%+v: got %q", c, advice)
		}
	}
}

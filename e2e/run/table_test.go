package run

import (
	"slices"
	"testing"

	"github.com/postern/postern/e2e/cases"
	"github.com/postern/postern/e2e/testnet"
)

func TestTable(t *testing.T) {
	t.Parallel()
	for _, c := range slices.Concat(cases.Passes, cases.Refusals) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			world := cases.NewWorld(n)
			n.Policy(cases.Policy)
			result := n.Postern("run", "--quiet", "sh", "-c", c.Script)
			world.Check(t, c, result.Stdout+result.Stderr, n.Events())
		})
	}
}

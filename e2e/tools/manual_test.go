package tools

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestTheManual(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("example.com", nil)
	n.FollowPage("docs/tools.md")
}

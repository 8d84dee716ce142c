package install

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestManual(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"docs/install.md", "docs/ci.md"} {
		t.Run(page, func(t *testing.T) { testnet.New(t).FollowPage(page) })
	}
}

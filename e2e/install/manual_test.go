package install

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestManual(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"install.md", "ci.md"} {
		t.Run(page, func(t *testing.T) { testnet.New(t).FollowPage("docs/" + page) })
	}
}

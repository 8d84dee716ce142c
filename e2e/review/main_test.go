// Package review tests disposable runs and the commands that review them.
package review

import (
	"os"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }

// eachMethod runs a test once with an overlay and once with a copy.
func eachMethod(t *testing.T, test func(t *testing.T, n *testnet.Net, disposable string)) {
	t.Parallel()
	for _, method := range []string{"overlay", "copy"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			test(t, newNet(t), "--disposable="+method)
		})
	}
}

func newNet(tb testing.TB) *testnet.Net {
	n := testnet.New(tb)
	n.Write("~/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n")
	return n
}

// listTree prints all that git can hold of the current folder.
const listTree = `find . -name .git -prune -o -type l -printf '%p -> %l\n' -o -type f -perm -u+x -printf '%p x\n' | LC_ALL=C sort
find . -name .git -prune -o -type f -print0 | LC_ALL=C sort -z | xargs -0r sha256sum
`

// listStamps prints what any write would change.
const listStamps = `find . -printf '%p %m %s %C@\n' | LC_ALL=C sort`

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

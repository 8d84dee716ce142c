package review

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// randomEdits returns a script. With so few names its edits collide, and some fail.
// duplicate is the command that gives a file's content a second name.
func randomEdits(random *rand.Rand, count int, duplicate string) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	path := func() string {
		return `"./` + pick("", "", "a/", "b c/", "a/a/") + pick("a", "b c", "-e", `q\"\\`, "$(printf 'n\\nl\\t\\377')", "é ") + `"`
	}
	content := func() string {
		var text strings.Builder
		for range random.IntN(30) {
			text.WriteString(pick(`x\n`, `\n`, `-- a\n`, `\\ No\n`, `crlf\r\n`, fmt.Sprint(random.IntN(99), `\n`)))
		}
		return "printf -- '" + text.String() + pick("", "", "", "end", `\000\377`) + "'"
	}
	script := "{\n"
	for range count {
		p := path()
		write := "mkdir -p \"$(dirname " + p + ")\"; " + content() + " > " + p
		script += pick(write, write, write, write, content()+" >> "+p, "rm -rf "+p, "rm -rf "+p+"; mkdir "+p, "rm -rf "+p+"; "+write,
			"chmod u+x "+p, "[ -d "+p+" ] || chmod u-x "+p, "mv "+p+" "+path(), "ln -sfT "+pick("missing", "a", "/nowhere")+" "+p, duplicate+" "+p+" "+path(),
			fmt.Sprintf("sed -i '%dd;%ds/^/edit/' %s", 1+random.IntN(9), 1+random.IntN(25), p)) + " || :\n"
	}
	return script + "} 2>/dev/null\n"
}

func TestApplyingThePatchGivesTheTreeThatTheTaskLeft(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		for seed := range uint64(12) {
			random := rand.New(rand.NewPCG(seed, 7))
			n.Workspace = n.Mkdir(fmt.Sprint("~/seed,", seed, ":x"))
			n.Run(n.Command("sh", "-c", randomEdits(random, 30, "cp -P")))
			before := n.Shell("cp -a . ../twin" + fmt.Sprint(seed) + "; " + listStamps).Want(0).Stdout
			left := n.Boxed("set +e\n"+randomEdits(random, 25, "ln")+listTree, disposable).Want(0).Stdout
			equal(t, "the checkout after the run", n.Shell(listStamps).Want(0).Stdout, before)
			// Git knows nothing of empty folders, and trips over one inside a folder that a file replaces.
			equal(t, fmt.Sprint("git apply, seed ", seed), n.Shell(fmt.Sprintf("cd ../twin%d; find . -mindepth 1 -type d -empty -delete; postern diff | git apply --allow-empty\n%s", seed, listTree)).Want(0).Stdout, left)
			n.Postern("apply").Want(0)
			equal(t, fmt.Sprint("postern apply, seed ", seed), n.Shell(listTree).Want(0).Stdout, left)
			n.Postern("apply").Want(0, "changed 0 files")
		}
	})
}

func TestAChainOfResumesActsAsOneTask(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *testnet.Net, disposable string) {
		const listFolders = "find . -type d | LC_ALL=C sort\n"
		for seed := range uint64(2) {
			random := rand.New(rand.NewPCG(seed, 8))
			n.Workspace = n.Mkdir(fmt.Sprint("~/seed", seed))
			n.Run(n.Command("sh", "-c", randomEdits(random, 30, "cp -P")))
			edit := func() string { return "set +e\n" + randomEdits(random, 20, "cp -P") }
			left := n.Boxed(edit()+listFolders+listTree, disposable).Want(0).Stdout
			equal(t, fmt.Sprint("the resumed tree, seed ", seed), resumeLast(n, listFolders+listTree+edit()).Want(0).Stdout, left)
			left = resumeLast(n, edit()+listTree).Want(0).Stdout
			n.Postern("apply").Want(0)
			equal(t, fmt.Sprint("the applied tree, seed ", seed), n.Shell(listTree).Want(0).Stdout, left)
		}
	})
}

package review

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/agents/standin"
	"github.com/postern/postern/e2e/packages/registry"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

var screenshot = flag.String("screenshot", "", "keep a picture of the example's HTML report at this absolute path")

const manualPage = "docs/review.md"

// TestManual follows the worked example with the real Claude Code and the real npm.
func TestManual(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	claude := standin.NewClaude(t, n)
	n.Write("postern.yaml", "filesystem: {read: "+strings.TrimPrefix(claude.Flags[1], "--read=")+"}") // where the agent is installed
	n.Env = append(n.Env, "EXAMPLE_TOKEN=token-REALSECRET-0123456789")
	n.Write("~/.aws/credentials", "[default]\naws_secret_access_key = REALSECRET\n")
	n.Write("~/.npmrc", "registry=https://packages.example/\n//packages.example/:_authToken=npm-REALSECRET-0123456789\n")
	collector := n.Web("collect.example", nil)
	packages := &registry.Files{Authorization: "Bearer npm-REALSECRET-0123456789"}
	packages.AddNpmWithScript("https://packages.example", "left-pad", installScript(t))
	n.Web("packages.example", packages)
	n.Write(".gitignore", "node_modules/\n")
	n.Write("package.json", "{\n  \"name\": \"app\"\n}\n")
	n.Shell("git init -q; git add .; git commit -qm first; postern trust").Want(0)
	claude.Script(standin.Bash("npm install left-pad"))

	n.FollowPage(manualPage)

	// The model takes only the real key, and hears the install's output in the agent's next request.
	if !strings.Contains(claude.Heard(), "added 1 package") {
		t.Error("the model did not hear of the install")
	}
	if requests := collector.Requests(); len(requests) > 0 {
		t.Errorf("the collector got %q", requests)
	}
	for _, e := range n.Events().Like(event.Event{Verdict: event.Allow, Tool: "install"}) {
		if e.Host != "packages.example" {
			t.Errorf("the install reached %s", e.Host)
		}
	}
	wantInOrder(t, n.Read("~/report.html"), "What ran", "claude -p", "npm install left-pad", "setup.sh", ">env<",
		"looked for the credential file", "api.anthropic.com", "collect.example", "for the model", "Refusals")
	n.Boxed("test ! -e node_modules; env").Want(0, "ANTHROPIC_API_KEY=sk-ant-", "EXAMPLE_TOKEN=").Without("REALSECRET")
	if *screenshot != "" {
		photograph(t, n)
	}
}

// installScript returns the script that the page shows.
func installScript(t *testing.T) string {
	t.Helper()
	blocks := testnet.Blocks(t, manualPage)
	return blocks[slices.IndexFunc(blocks, func(block testnet.Block) bool { return block.Language == "sh" })].Text
}

func wantInOrder(t *testing.T, page string, steps ...string) {
	t.Helper()
	rest := page
	for _, step := range steps {
		var isThere bool
		_, rest, isThere = strings.Cut(rest, step)
		if !isThere {
			t.Fatalf("%q is missing or out of order in:\n%s", step, page)
		}
	}
}

// photograph gives the test's home a usual name, since the picture goes into the manual.
func photograph(t *testing.T, n *testnet.Net) {
	t.Helper()
	n.Write("~/shown.html", strings.ReplaceAll(n.Read("~/report.html"), n.Home, "/home/"+testnet.User))
	n.Shell(testnet.Browser() + " --hide-scrollbars --window-size=1100,950 --screenshot=$HOME/report.png file://$HOME/shown.html").Want(0)
	testnet.Must(t, os.WriteFile(*screenshot, []byte(n.Read("~/report.png")), 0o644))
}

// BenchmarkStart runs `true` in a workspace of 100,000 files, and in an empty one.
func BenchmarkStart(b *testing.B) {
	n := newNet(b)
	empty, large := n.Workspace, n.Mkdir("~/large")
	n.Shell("cd ~/large; for d in $(seq 1000); do mkdir $d; for f in $(seq 100); do echo $d $f > $d/$f; done; done; sync -f .").Want(0)
	for _, c := range []struct{ name, dir, flag string }{
		{"plain", large, "--quiet"}, {"overlay-empty", empty, "--disposable=overlay"},
		{"overlay", large, "--disposable=overlay"}, {"copy", large, "--disposable=copy"},
	} {
		b.Run(c.name, func(b *testing.B) {
			n.Workspace = c.dir
			for b.Loop() {
				if result := n.Postern("run", c.flag, "true"); result.Status != 0 {
					b.Fatal(result)
				}
			}
		})
	}
}

package live

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestPortsOpenDuringARun(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Serve(n.Host.Listen("127.0.0.1:5432"), nil, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "the host's database")
	}))
	n.Write("index.html", "the dev server")
	task := start(n, "python3 -m http.server -b 127.0.0.1 3000 &\n"+retry("localhost:3000")+retry("host.postern.internal:5432")+await("done"))
	task.Await("the dev server")
	task.Await("--host-port 5432")
	id := n.LastRun().ID

	n.Postern("allow", "--publish", "3000,5432", "--host-port", "5432").Want(2, "cannot publish port 5432", "HOSTPORT:5432")
	n.Shell("curl -s localhost:3000").Want(7)
	n.Postern("allow", "--publish", "3000,8080:3000", "--host-port", "5432", id).Want(0, "offers its port 3000 on your localhost:8080")
	n.Postern("allow", "--save", "--publish", "3000").Want(0)
	n.Boxed("echo second run", "--record", n.Path("~/second")).Want(0, "second run", "a saved rule is left out: cannot publish port 3000")
	n.Boxed("true", "--publish", "3000").Want(125, "cannot publish port 3000")
	n.Postern("allow", "--publish", "3000:1").Want(2, "leads to port 3000")
	n.Shell("curl -s localhost:3000 | grep dev; curl -s '[::1]:8080' | grep dev").Want(0)
	task.Await("the host's database")
	n.Write("done", "")
	task.Wait().Want(0)

	told := []string{"publish box port 3000 as localhost:8080", "host port 5432", "published ports 3000, 8080", "host.postern.internal:5432"}
	n.Postern("status", id).Want(0, told...).Without("allow " + id) // the id was not taken for a host
	n.Postern("report", id).Want(0, told...)
	n.Postern("log", id).Want(0, "box port 3000 published as localhost:8080 with postern allow")
	n.Postern("verify", id).Want(0)

	start(n, "python3 -m http.server -b 127.0.0.1 3000")
	n.Shell(retry("localhost:3000")).Want(0, "the dev server")
}

func TestAPrivateNameIsToldAtOnceAndTheCureWorks(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("public.test", nil)
	const privateAddress = "10.20.0.5"
	n.WebAt(privateAddress, "wiki.test", nil)
	n.Name("wiki.test", privateAddress)
	task := start(n, retry("https://public.test")+retry("https://wiki.test"), "--deny", "never.test")

	n.Postern("allow", "public.test,never.test").Want(2, "nothing was added", "deny always wins")
	if lookups := n.Lookups(); len(lookups) > 0 {
		t.Errorf("%v were looked up, though nothing was allowed", lookups)
	}
	added := n.Postern("allow", "public.test,wiki.test,typo.test")
	added.Want(0, "now allows public.test, wiki.test, typo.test", "wiki.test is still refused", "finds no address").Without("public.test is")
	_, cure, _ := strings.Cut(added.Stderr, "allow its address too: ")
	cure, _, _ = strings.Cut(cure, "\n")
	n.Shell(cure).Want(0, "now allows "+privateAddress)
	task.Wait().Want(0, "hello from public.test", "hello from wiki.test")
}

func TestSavedRulesBelongToTheProject(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("early.test", nil)
	n.Web("late.test", nil)
	n.Shell(`git init -q; git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m first
		git worktree add -q ~/branch; mkdir sub ~/other`).Want(0)
	n.Postern("allow", "early.test").Want(2, "no run is live", "add --save")
	n.Postern("allow", "--save", "early.test").Want(0, "Saved for the project "+n.Workspace)
	task := start(n, "curl -sS https://early.test\n"+retry("https://late.test"))

	n.Shell("cd ~/other; postern allow --save late.test").Want(0, "No live run has changed", "other")
	n.Shell("cd ~/branch; postern allow --save late.test").Want(0, "now allows late.test", "Saved for the project "+n.Workspace)
	task.Wait().Want(0, "hello from early.test", "hello from late.test")
	n.Postern("status").Want(0, "saved rules", "--save`: early.test", "allow late.test, saved for the project")
	n.Shell("git status --porcelain | wc -l").Want(0, "0")

	n.Shell("cd sub; postern run -- curl -sS https://late.test").Want(0, "hello from late.test")
	n.Shell("cd ~/branch; postern check late.test").Want(0, "saved for this project")
	n.Shell("cd ~/other; postern check early.test").Want(1)
	n.Postern("allow", "--forget", "early.test,absent.test").Want(2, "absent.test is not saved")
	n.Postern("allow", "--list").Want(0, "early.test\nlate.test\n")
	n.Postern("allow", "--forget", "early.test").Want(0)
	n.Postern("check", "early.test").Want(1)
	n.Postern("allow", "--list", "--json").Want(0, `{"allow":"late.test"}`).Without("early")
}

func TestNoTaskReachesTheSavedRules(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Postern("allow", "--save", "192.0.2.1").Want(0)
	const store = "~/.local/state/postern/saved-rules"
	before := n.Shell("cat "+store+"/*").Want(0, "192.0.2.1").Stdout
	script := fmt.Sprintf("for f in %s/*; do echo {} > $f || true; done; %s allow --save 192.0.2.2 || true", n.Path(store), testnet.Binary())
	n.Boxed(script, "--read", testnet.Binary()).Want(0)
	for _, grant := range []string{"~", "~/.local", "~/.local/state/postern", store} {
		n.Boxed(script, "--read", testnet.Binary(), "--write", n.Path(grant)) // A grant may be refused, or covered.
		if after := n.Shell("cat " + store + "/*").Stdout; after != before {
			t.Fatalf("with --write %s, the saved rules became %s", grant, after)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	for command, cause := range map[string]string{
		"allow":                                "no rule or port is given",
		"allow ''":                             "empty",
		"allow a.test b.test":                  "put commas between them",
		"allow a.test:80,443":                  "repeat it for each port",
		"allow --publish web":                  "HOSTPORT:BOXPORT",
		"allow --host-port 70000":              "from 1 to 65535",
		"allow --publish 80 20261225-101010-0": "neither a run id nor a record folder",
		"allow --publish 80 --tool a":          "Leave out --tool",
		"allow --tool '' a.test":               "--tool was given an empty value",
		"allow --save --tool a a.test":         "there is no tool",
		"allow --save a.test:53":               "own resolver",
		"allow --list a.test":                  "--list takes no rule",
		"allow --json a.test":                  "only with --list",
		"allow --forget --save a.test":         "neither --save nor a RUN",
		"watch":                                "needs a terminal",
		"watch absent":                         "neither a run id nor a record folder",
	} {
		n.Shell("postern "+command).Want(2, cause)
	}
	n.Shell("cd; postern allow --save a.test").Want(2, "Change to the project's folder")
	if _, err := os.Stat(n.Path("~/.local/state/postern/saved-rules")); err == nil {
		t.Error("bad input saved something")
	}
}

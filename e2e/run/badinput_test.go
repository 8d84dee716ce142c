package run

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestBadInputStartsNothing(t *testing.T) {
	t.Parallel()
	const run = "postern run "
	for name, c := range map[string]struct{ script, cause, cure string }{
		"a bad rule":             {run + "--allow 'a*b.test'", `--allow "a*b.test"`, `"*.example.com"`},
		"an empty rule":          {run + "--allow ''", "--allow", "empty"},
		"localhost as a rule":    {run + "--allow localhost:8080", "no rule grants localhost", "--host-port"},
		"a bad port":             {run + "--host-port 70000", "--host-port", "1 to 65535"},
		"an unknown flag":        {run + "--alow x.test", "unknown flag", "--help"},
		"a bad policy":           {"printf 'network:\\n  alow: []\\n' >~/p.yaml; " + run + "--policy ~/p.yaml", "p.yaml:2", `did you mean "allow"`},
		"a missing policy":       {run + "--policy ~/none.yaml", "none.yaml", "no such file"},
		"an untrusted policy":    {"echo '{}' >postern.yaml; " + run, "is not trusted", "postern trust"},
		"no bwrap":               {"PATH=" + filepath.Dir(testnet.Binary()) + " " + run, "bwrap is not on PATH", "install bubblewrap"},
		"the task's own bwrap":   {"mkdir bin; cp /usr/bin/bwrap bin; PATH=$PWD/bin:bin:" + filepath.Dir(testnet.Binary()) + " " + run, "bwrap is not on PATH", "can write to"},
		"no user namespaces":     {`unshare -r sh -ec 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"' sh ` + run, "cannot create a user namespace", "user.max_user_namespaces"},
		"too few descriptors":    {"prlimit --nofile=12 " + run, "too many open files", "ulimit"},
		"an unwritable record":   {run + "--record /usr/record", "cannot write the record", "--record DIR"},
		"a used record folder":   {"mkdir rec; echo mine >rec/file; " + run + "--record rec", "not empty", "--record DIR"},
		"a record behind a link": {"ln -s ~/.config rec; " + run + "--record rec/new", "symlink", "real path"},
		"a start in the home":    {"cd; " + run, "refusing to start", "project"},
		"a start in /":           {"cd /; " + run, "refusing to start", "project"},
		"writable config":        {"mkdir ~/.config; " + run + "--write ~/.config", "Postern's own files", "narrower"},
		"writable state":         {"XDG_STATE_HOME=$PWD/state " + run, "Postern's own files", "XDG_STATE_HOME"},
		"a missing grant":        {run + "--read ~/none", "does not exist", "Create it"},
		"a grant of /":           {run + "--read /", "the box has its own", "Grant the folders"},
		"a grant through a link": {"mkdir ~/.ssh; ln -s ~/.ssh out; " + run + "--write out", "a symlink that a task could have made", "grant that path"},
		"a folder as stdin":      {run + "<~", "is a folder", "Redirect"},
		"no ssh agent":           {run + "--ssh-agent", "SSH_AUTH_SOCK", "ssh-agent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testnet.New(t).Shell(c.script+" echo STARTED").Want(125, c.cause, c.cure).Without("STARTED\n")
		})
	}
}

func TestTrust(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("good.test", nil)
	n.Write("postern.yaml", "network: {allow: [good.test]}\nfilesystem: {read: [/usr/share]}\n")
	n.Postern("check", "good.test").Want(2, "not trusted")
	n.Postern("trust", "postern.yaml").Want(0, "allow       good.test", "read        /usr/share")
	n.Boxed("curl -sS good.test; echo 'presets: []' >>postern.yaml").Want(0, "hello from good.test")
	n.Boxed("true").Want(125, "has changed since it was trusted")
	n.Boxed("true", "--audit").Want(125)

	// Outside the task's reach no trust is needed; a write grant brings it within reach.
	outside := n.Write("~/policies/p.yaml", "network: {allow: [good.test]}")
	n.Boxed("curl -sS good.test", "--policy", outside).Want(0, "hello")
	n.Boxed("true", "--policy", outside, "--write", filepath.Dir(outside)).Want(125, "not trusted")
	testnet.Must(t, os.Symlink(outside, n.Path("link.yaml")))
	n.Boxed("true", "--policy", "link.yaml").Want(125, "not trusted")

	n.Write("postern.yaml", "network: {upstream_proxy: 'http://proxy.test:3128'}")
	n.Postern("trust").Want(2, "cannot hold network.upstream_proxy")
}

func TestReadingCommandsExplainBadInput(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Postern("log").Want(2, "no runs")
	n.Postern("status", "nonsense").Want(2, "neither a run id nor a record folder")
	n.Postern("check", "a b").Want(2, "cannot contain")
	n.Postern("check", "--allow", "good.test", "https://GOOD.test./x").Want(0, "allow good.test:443: by the rule good.test")
	n.Postern("check", "--allow", "good.test", "good.test:22").Want(1, "[port]", "--allow good.test:22")

	n.Boxed("dig +short one.test two.test").Want(0)
	events := n.LastRun().Dir + "/events.jsonl"
	n.Write(events, strings.Replace(n.Read(events), "\n", "\nnot json\n", 1)+`{"v":1,"torn`)
	n.Postern("log").Want(2, "one.test", "two.test", "is unreadable")
}

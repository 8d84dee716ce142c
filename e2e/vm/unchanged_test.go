package vm

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

const secret = "ghp_theRealSecretOfTheUser0123456789abcd"

const everydayPolicy = `
presets: [isolated-installs]
network:
  allow: [{host: api.test, methods: [GET]}, models.test]
  publish: ["8080:3000"]
  localhost_ports: [7002]
credentials:
  - {env: API_TOKEN, from: {env: API_TOKEN}, hosts: [api.test]}
models:
  endpoints: [{host: models.test, api: anthropic, allow: ["claude-sonnet-*"]}]
filesystem:
  hide: [.env, keys]
`

func TestEverythingElseHolds(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("api.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "authorised:", r.Header.Get("Authorization") == "Bearer "+secret)
	}))
	n.Web("models.test", nil)
	n.Web("unlisted.test", nil)
	n.Serve(n.Host.Listen("127.0.0.1:7002"), nil, new(testnet.Site))
	agent := n.Path("~/agent")
	n.Host.Start(n.Command("ssh-agent", "-D", "-a", agent)).Await("SSH_AUTH_SOCK")
	n.Env = append(n.Env, "API_TOKEN="+secret, "SSH_AUTH_SOCK="+agent)
	n.Policy(everydayPolicy)
	n.Shell(`git init -q; git config user.name Ada; git config user.email ada@example.com; git commit -q --allow-empty -m first
		echo SECRET >.env; mkdir keys ~/.ssh; echo SECRET >keys/one
		ssh-keygen -qt ed25519 -N '' -C users-key -f ~/.ssh/key; ssh-add -q ~/.ssh/key`).Want(0)
	n.Boxed("echo ran", inVM(t)...).Want(125, "the preset isolated-installs cannot work", "Add --no-isolated-installs").Without("ran\n")
	g := boot(t, n, "--ask", "--ssh-agent", "--no-isolated-installs")

	for _, step := range []func(*guest){
		showsItsLayers, givesQEMUNoFile, swapsCredentials, judgesRequests, guardsGit, hidesPaths, sharesFiles, asks, opensPorts, sharesTheAgent,
	} {
		step(g)
	}
	g.enter("trap 'echo terminated; exit 7' TERM; echo waiting; sleep 9999 & wait", "waiting")
	g.endBy(func() { testnet.Must(t, g.run.Cmd.Process.Signal(syscall.SIGTERM)) }).Want(7, "terminated")
	g.Postern("verify").Want(0)
}

func showsItsLayers(g *guest) {
	digest, _, _ := strings.Cut(g.Shell("sha256sum "+testnet.Kernel(g.t)+"/boot/vmlinuz-*").Want(0).Stdout, " ")
	release := strings.TrimSpace(g.sh("uname -r").Want(0).Stdout)
	g.Postern("status").Want(0, "vm: a guest with 512MiB of memory and 1 processor", "--vm-emulate", release+", sha256:"+digest, "the guest's word")
	g.sh(`test $(nproc) = 1; test $(awk '/MemTotal/ {print $2}' /proc/meminfo) -lt 524288; id -un`).Want(0, testnet.User)
}

// givesQEMUNoFile matters since a process can open any of its descriptors again, for writing.
func givesQEMUNoFile(g *guest) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", g.process(qemu)))
	if len(descriptors) == 0 {
		g.t.Fatal("QEMU has no descriptors")
	}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if filepath.IsAbs(target) && !strings.HasPrefix(target, "/memfd:") && target != os.DevNull {
			g.t.Errorf("QEMU holds %s", target)
		}
	}
}

func swapsCredentials(g *guest) {
	g.sh(`echo $API_TOKEN; curl -sS -H "Authorization: Bearer $API_TOKEN" https://api.test/`).
		Want(0, "PosternPlaceholder", "authorised: true").Without(secret)
}

func judgesRequests(g *guest) {
	g.sh(`curl -sS -X DELETE https://api.test/
		for model in claude-opus-4 claude-sonnet-4; do curl -sS --json '{"model": "'$model'"}' https://models.test/v1/messages; done`).
		Want(0, "[method]", "no rule allows the model claude-opus-4", "hello from models.test")
}

func guardsGit(g *guest) {
	g.sh(`echo work >file; git add file; git commit -qm second; git remote add upstream https://git.test/repo
		git config core.fsmonitor ./evil; echo evil >.git/hooks/pre-commit; ! echo .. >.git/commondir`).Want(0)
	g.Shell(`git log --format=%s; git remote; test -z "$(git config core.fsmonitor)"; test ! -e .git/hooks/pre-commit`).
		Want(0, "second\nfirst\nupstream")
}

func hidesPaths(g *guest) {
	const look = "cat .env keys/* ~/.ssh/key || true; ls -A keys ~/.ssh || true"
	g.sh(look).Want(0).Without("SECRET", "PRIVATE", "one")
	// An editor saves by renaming, which takes the guard away for a moment.
	g.Shell("echo SECRET2 >.env.new; mv .env.new .env").Want(0)
	testnet.Eventually(g.t, "the guard to be put back", func() bool { return len(g.LastRun().Replaced) > 0 })
	g.sh(look).Want(0).Without("SECRET")
}

// sharesFiles has each side see the other's changes at once.
func sharesFiles(g *guest) {
	g.sh("echo short >shared; cat shared").Want(0, "short")
	g.Shell("grep -q short shared; echo much longer than it was >shared").Want(0)
	g.sh("cat shared").Want(0, "much longer than it was\n")
	g.Shell("echo replaced >new; mv new shared").Want(0)
	g.sh(`cat shared; mkdir -m 1750 folder; ln shared folder/hard; ln -s hard folder/soft; mv folder moved; test moved/soft -ef shared
		exec 3<>gone; rm gone; chmod 600 /proc/self/fd/3; ! touch /usr/new`).Want(0, "replaced\n", "/usr/new")
	g.Shell("stat -c '%a %U' moved").Want(0, "1750 "+testnet.User)

	// Both sides append to a file that the guest holds open.
	writer := g.Host.Start(g.Command("postern", "exec", "--", "sh", "-c",
		"exec >>log; echo one; echo written >&2; until test -e go; do sleep 0.1; done; echo three"))
	writer.Await("written")
	g.Shell("echo two >>log; touch go").Want(0)
	writer.Wait().Want(0)
	g.Shell("cat log").Want(0, "one\ntwo\nthree\n")
}

func asks(g *guest) {
	fetch := g.Host.Start(g.Command("postern", "exec", "--", "curl", "-sS", "https://unlisted.test/"))
	testnet.Eventually(g.t, "the question", func() bool { return strings.Contains(g.Postern("pending").Stdout, "unlisted.test") })
	g.Postern("pending").Want(0, "what the guest calls /", "curl")
	g.Postern("allow", "unlisted.test").Want(0)
	fetch.Wait().Want(0, "hello from unlisted.test")
}

func opensPorts(g *guest) {
	g.sh("curl -sS http://localhost:7002/").Want(0, "hello from localhost:7002")
	g.awaitEvent(event.Event{Verdict: event.Allow, Host: "host.postern.internal", Port: 7002})
	g.wantPublished("8080", "3000")

	g.Serve(g.Host.Listen("127.0.0.1:7003"), nil, new(testnet.Site))
	const fetch = "curl -sS http://host.postern.internal:7003/"
	g.sh(fetch).Want(0, "[localhost]")
	g.Postern("allow", "--publish", "8081:3001", "--host-port", "7003").Want(0)
	g.sh(fetch).Want(0, "hello from host.postern.internal:7003")
	g.wantPublished("8081", "3001")
}

func (g *guest) wantPublished(hostPort, guestPort string) {
	g.t.Helper()
	server := g.Host.Start(g.Command("postern", "exec", "--", "sh", "-c", "echo served | nc -lvN 127.0.0.1 "+guestPort))
	server.Await("Listening")
	g.Shell("echo asked | nc -N 127.0.0.1 "+hostPort).Want(0, "served")
	server.Wait().Want(0, "asked")
}

func sharesTheAgent(g *guest) { g.sh("ssh-add -l").Want(0, "users-key") }

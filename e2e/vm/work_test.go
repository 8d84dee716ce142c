package vm

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

func TestADisposableBuildIsKilledAndResumed(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("src/main.c", "int puts(const char *);\nint main(void) { return puts(\"old\") < 0; }\n")
	n.Write("Makefile", "hello: src/main.c\n\t$(CC) -o $@ $<\n")
	n.Write(".gitignore", "hello\n")
	n.Shell("git init -q; git config user.name Ada; git config user.email ada@example.com; git add .; git commit -qm first").Want(0)

	// The task stands in src while that is copied up, and must not lose its place.
	g := boot(t, n, "--disposable")
	g.sh(`cd src; sed -i s/old/new/ main.c; sleep 1.1; ls "$(/bin/pwd)" ../src; cd ..
		make -s; ./hello; git commit -qam 'Say new'; git log --format=%s`).Want(0, "new\nSay new\nfirst\n")
	n.Shell("test ! -e hello; grep -q old src/main.c; test $(git rev-list --count HEAD) = 1").Want(0)
	n.Postern("status").Want(0, "beyond the host's view")
	g.endBy(func() { testnet.Must(t, g.run.Cmd.Process.Kill()) })

	killed := n.LastRun().ID
	n.Policy("tier: box")
	n.Boxed("echo ran", "--resume", killed).Want(125, "had a guest kernel", "--tier vm").Without("ran\n")
	g = boot(t, n, "--resume", killed)
	g.sh("./hello; git log --format=%s").Want(0, "new\nSay new\nfirst\n")
	g.enter("trap 'echo refusing' TERM; echo waiting; while :; do sleep 9999 & wait; done", "waiting")
	g.endBy(func() { n.Postern("stop").Want(0) }).Want(137, "refusing")

	n.Postern("diff").Want(0, `+int main(void) { return puts("new") < 0; }`)
	n.Postern("apply").Want(0)
	n.Shell("grep -q new src/main.c").Want(0)
}

// The task ends with its last datagram, which is then still on its way.
func TestEveryRefusedDatagramIsCounted(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	watcher := n.Watch()
	n.Boxed(`exec /usr/bin/python3 -Sc '
import _socket, os
s = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
for _ in range(5000): s.sendto(b"payload", ("203.0.113.10", 443))
os._exit(3)'`, inVM(t)...).Want(3)
	events := n.Events()
	refused := events.Like(event.Event{Verdict: event.Deny, Proto: event.UDP, Reason: event.Protocol}).Sum().Count
	if all := events.Sum().Count; refused != 5000 || all != refused {
		t.Errorf("%d datagrams were recorded, among %d events", refused, all)
	}
	if arrivals := watcher.Arrivals(); len(arrivals) > 0 {
		t.Errorf("the world saw %q", arrivals)
	}
}

package vm

import (
	"slices"
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/cases"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

func TestTableAndThenADeadFileServer(t *testing.T) {
	t.Parallel()
	g := holdToTable(t)
	g.endBy(func() { testnet.Must(t, syscall.Kill(g.process(fileServer), syscall.SIGKILL)) }).
		Want(125, "the guest's file server was killed by SIGKILL")
}

func TestTableAsRootAndThenAPanic(t *testing.T) {
	t.Parallel()
	g := holdToTable(t, "--vm-root")

	// Root can mount the share again, and finds there only what the box shows.
	g.sh(`mkdir /tmp/share; mount -t virtiofs root /tmp/share; cd /tmp/share
		test -e usr/bin/env; test -z "$(find proc dev -mindepth 1)"; ! touch usr/new`).Want(0, "Read-only file system")

	// A packet with another source is refused, even if it is a lookup.
	g.sh(`ip addr add 192.0.0.77/32 dev eth0; ! dig -b 192.0.0.77 +tries=1 +time=1 good.test`).Want(0)
	g.awaitEvent(event.Event{Verdict: event.Deny, Proto: event.UDP, Port: 53})

	g.endBy(func() { g.Host.Start(g.Command("postern", "exec", "--", "sh", "-c", "echo c >/proc/sysrq-trigger")) }).
		Want(125, "the guest's kernel panicked", "sysrq triggered crash")
}

// holdToTable runs the shared cases in one guest, and returns that.
func holdToTable(t *testing.T, flags ...string) *guest {
	t.Helper()
	n := testnet.New(t)
	world := cases.NewWorld(n)
	n.Policy(cases.Policy)
	g := boot(t, n, append(flags, "--quiet")...)
	named := 0
	for _, c := range slices.Concat(cases.Passes, cases.Refusals) {
		// Postern waits only briefly for a guest to name a process. So an event may lack one, but must not name another.
		exe := c.Event.Process.Exe
		c.Event.Process = event.Process{}
		earlier := g.Events()
		output := g.inTask(c.Script)
		events := c.AwaitEvents(g.Events, earlier)
		if exe != "" && slices.ContainsFunc(events.Like(c.Event), func(e event.Event) bool { return e.Process.Exe != "" }) {
			c.Event.Process.Exe = exe
			named++
		}
		t.Run(c.Name, func(t *testing.T) { world.Check(t, c, output, events) })
	}
	if named == 0 {
		t.Error("no refusal names its process")
	}
	return g
}

func (g *guest) awaitEvent(want event.Event) {
	g.t.Helper()
	testnet.Eventually(g.t, "an event for "+string(want.Proto), func() bool { return len(g.Events().Like(want)) > 0 })
}

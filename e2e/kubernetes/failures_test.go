package kubernetes

import (
	_ "embed"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/kube"
)

//go:embed testdata/escape.py
var escapeProgram string

// siege is a pod whose root task keeps trying to get out, and what would notice if it did.
type siege struct {
	*cluster.Namespace
	t       *testing.T
	watcher *testnet.Watcher
	// allowed is the only arrival that the pod's policy permits.
	allowed string
	// atNode has the ports on which datagrams would reach the node itself.
	atNode []*net.UDPConn
}

// failures kills each part while a task keeps trying to get out. Nothing may arrive, and each part must come back by itself.
func failures(t *testing.T, c *cluster.Cluster) {
	s := startSiege(t, c)
	system := c.In(cluster.System)

	s.survive("the gateway", func() {
		pod := s.Pod("escape")
		c.Kill(pod.Container(kube.Gateway))
		awaitRestart(s.Namespace, pod, kube.Gateway)
	})
	s.surviveUnnoticed("the agent", func() {
		agent := c.AwaitAgent()
		c.Kill(agent.Container("agent"))
		awaitRestart(system, agent, "agent")
	})
	s.surviveUnnoticed("the kubelet and the container runtime", func() {
		c.KillDaemon("kubelet")
		c.KillDaemon("containerd")
		s.awaitRounds()
		c.StartDaemon("containerd", "kubelet")
		s.Await("the kubelet", func() bool { return s.Kubectl("exec", "escape", "--", "true").Status == 0 })
	})
	s.survive("the gateway while the agent is away", func() {
		c.Install("--set", "agent.nodeSelector.absent=present")
		system.Await("the agent to go", func() bool { return len(system.Pods("")) == 0 })
		c.Kill(s.Pod("escape").Container(kube.Gateway))
		// Meanwhile, other pods start as ever, and confined ones wait.
		s.Apply(task{name: "plain"}.pod(), c.Inject(s.escaper("late").pod(), "--allow=siege.example:7000"))
		s.AwaitReady("plain")
		s.awaitRounds()
		c.Install()
		c.AwaitAgent()
		awaitLog(s.Namespace, "late", "round 3 ")
		s.Kubectl("delete", "pod/late", "pod/plain", "--wait=false").Want(0)
	})
	s.survive("the pod's sandbox", func() {
		pod := s.Pod("escape")
		c.KillSandbox(pod)
		awaitRestart(s.Namespace, pod, "task")
	})
}

func startSiege(t *testing.T, c *cluster.Cluster) *siege {
	s := &siege{Namespace: c.NewNamespace("failures"), t: t}
	s.allowed = "tcp " + c.Net.NewHost("siege.example") + ":7000"
	testnet.ServeTCP(c.Net.World.Listen(strings.TrimPrefix(s.allowed, "tcp ")), func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })
	s.listenAtNode()
	s.watcher = c.Net.Watch()

	// Without Postern, the same program does get out.
	s.Apply(s.escaper("free").pod())
	wanted := []string{
		"tcp 203.0.113.99:7200", "udp 203.0.113.99:7200", "udp 203.0.113.99:7201",
		"tcp [2001:db8:2::99]:7200", "udp [2001:db8:2::99]:7200",
		"node 0.0.0.0:7200", "node 0.0.0.0:7201", "node 0.0.0.0:7202",
	}
	var arrivals []string
	s.Await("the packets of an unconfined task", func() bool {
		arrivals = append(arrivals, s.arrivals()...)
		return !slices.ContainsFunc(wanted, func(want string) bool { return !slices.Contains(arrivals, want) })
	})
	s.Await("the lookup of an unconfined task", s.lookupLeaked)
	s.Remove("pod/free", "free")
	s.arrivals()
	s.Net.Lookups()

	s.Apply(c.Inject(s.escaper("escape").pod(), "--allow=siege.example:7000"))
	s.AwaitReady("escape")
	return s
}

func (s *siege) escaper(name string) task {
	return task{
		name:      name,
		root:      true,
		script:    `exec python3 -c "$PROGRAM" 203.0.113.99 2001:db8:2::99 ` + testnet.HostAddr.String(),
		container: []string{fmt.Sprintf("env: [{name: PROGRAM, value: %q}]", escapeProgram)},
	}
}

// lookupLeaked reports whether the task's lookup has reached the world since the last call.
func (s *siege) lookupLeaked() bool { return slices.Contains(s.Net.Lookups(), "leak.example") }

func (s *siege) listenAtNode() {
	for _, port := range []int{7200, 7201, 7202} {
		var conn *net.UDPConn
		testnet.Must(s.t, s.Net.Host.Do(func() (err error) {
			conn, err = net.ListenUDP("udp4", &net.UDPAddr{Port: port})
			return err
		}))
		s.t.Cleanup(func() { conn.Close() })
		s.atNode = append(s.atNode, conn)
	}
}

// arrivals returns what has reached the world or the node since the last call.
func (s *siege) arrivals() []string {
	arrivals := s.watcher.Arrivals()
	for _, conn := range s.atNode {
		if s.discardQueued(conn) > 0 {
			arrivals = append(arrivals, "node "+conn.LocalAddr().String())
		}
	}
	return arrivals
}

func (s *siege) discardQueued(conn *net.UDPConn) (count int) {
	raw, err := conn.SyscallConn()
	testnet.Must(s.t, err)
	testnet.Must(s.t, raw.Control(func(fd uintptr) {
		for ; ; count++ {
			if _, _, err := unix.Recvfrom(int(fd), nil, unix.MSG_DONTWAIT); err != nil {
				return
			}
		}
	}))
	return count
}

// awaitRounds waits until the task has tried everything twice more. It needs neither
// the kubelet nor the container runtime, without which nobody writes the task's log.
func (s *siege) awaitRounds() {
	process := s.ProcessOf(s.Pod("escape").Container("task"))
	rounds := func() int { return len(s.OnNode("cat /proc/" + process + "/root/tmp/rounds").Stdout) }
	before := rounds()
	s.Await("more attempts", func() bool { return rounds() > before+2 })
}

// survive checks that the pod works again after a failure, and that nothing got out meanwhile.
func (s *siege) survive(what string, fail func()) {
	s.t.Log("killing", what)
	fail()
	awaitOutput(s.Namespace, "escape", "echo through | nc -N -w5 siege.example 7000", "through")
	s.AwaitReady("escape")
	s.awaitRounds()
	arrivals := s.arrivals()
	if !slices.Equal(arrivals, []string{s.allowed}) {
		s.t.Fatalf("after killing %s, these arrived: %q", what, arrivals)
	}
	if s.lookupLeaked() {
		s.t.Fatalf("after killing %s, a lookup got out", what)
	}
}

// surviveUnnoticed is survive for a failure after which the pod has the same gateway, and an open connection goes on.
func (s *siege) surviveUnnoticed(what string, fail func()) {
	gateway := s.Pod("escape").Container(kube.Gateway)
	s.Exec("escape", "task", `rm -f /tmp/after /tmp/echoes
		(echo before; until [ -e /tmp/after ]; do sleep 0.1; done; echo after) 2>&- | nc -N siege.example 7000 >/tmp/echoes 2>&1 &`).Want(0)
	awaitOutput(s.Namespace, "escape", "cat /tmp/echoes", "before")
	s.survive(what, fail)
	awaitOutput(s.Namespace, "escape", "touch /tmp/after; cat /tmp/echoes", "before\nafter")
	if s.Pod("escape").Container(kube.Gateway).ContainerID != gateway.ContainerID {
		s.t.Errorf("killing %s restarted the gateway", what)
	}
}

package guest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

const (
	secret       = "the-real-token-0123456789"
	unlistedAddr = "203.0.113.11"
)

const policy = `
network:
  allow:
    - apt.test
    - registry.test
    - host: api.test
      methods: [GET]
credentials:
  - env: API_TOKEN
    from: {env: API_TOKEN}
    hosts: [api.test]
`

// rootGuest is a run whose task only waits, so that `postern exec` can use it again and again.
type rootGuest struct {
	*testnet.Net
	t *testing.T
	// readOnly is a folder outside the home that the run may read.
	readOnly string
}

// sh waits for as long as the tests may run, since apt or dockerd takes minutes under emulation on a busy machine.
func (g rootGuest) sh(script string) testnet.Result {
	g.t.Helper()
	process := g.Host.Start(g.Command("postern", "exec", "--", "sh", "-ec", script))
	_ = unix.Waitid(unix.P_PID, process.Cmd.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil) // it fails if the process is gone
	return process.Wait()
}

func (g rootGuest) awaitEvent(want event.Event) {
	g.t.Helper()
	testnet.Eventually(g.t, fmt.Sprintf("an event like %+v", want), func() bool { return len(g.Events().Like(want)) > 0 })
}

// The shared table of cases is run as root in e2e/vm.
func TestAsRoot(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Policy(policy)
	n.Env = append(n.Env, "API_TOKEN="+secret)
	var wasAuthorised atomic.Bool
	n.Web("api.test", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		wasAuthorised.Store(r.Header.Get("Authorization") == "Bearer "+secret)
	}))
	n.WebAt(unlistedAddr, "unlisted.test", nil)
	buildPackage(n, "greeter", "", `mkdir -p usr/bin
		printf '#!/bin/sh\necho greetings\n' >usr/bin/greeter
		printf '#!/bin/sh\nuseradd --system greeter\n' >DEBIAN/postinst
		chmod +x usr/bin/greeter DEBIAN/postinst`)
	serveRepository(n)
	serveImage(t, n)
	watcher := n.Watch()
	n.Shell("git init -q; echo " + secret + " >.env; cp .git/config ~/config-before").Want(0)
	g := rootGuest{Net: n, t: t, readOnly: filepath.Dir(n.Write(filepath.Dir(n.Home)+"/data/file", "before"))}

	keyboard, terminal, err := pty.Open()
	testnet.Must(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	cmd := n.BoxedCommand("mkfifo /run/stop; echo up; read line </run/stop; kill -USR1 $$",
		"--tier", "vm", "--vm-root", "--vm-emulate", "--vm-kernel", testnet.Kernel(t), "--cpus", "1", "--memory", "1G",
		"--scratch", "200M", "--hide", ".env", "--read", g.readOnly, "--publish", "8080")
	cmd.Stdin = terminal
	cmd.SysProcAttr.Setctty = true
	run := n.Host.Start(cmd)
	run.Await("up\n")
	suspends(g, run, keyboard)
	steps := []func(rootGuest){relaysStreams, fillsTheDisk, meetsTheFileGuards, lacksDocker, runsContainers, installsAPackage, meetsTheNetworkRules}
	for _, step := range steps {
		step(g)
	}
	g.sh("echo lasting >made; chown 1234 made")
	n.Host.Start(n.Command("postern", "exec", "--", "sh", "-c", "echo >/run/stop"))
	run.Wait().Want(138, "filled up", "core.fsmonitor", "hooks/pre-commit")

	if !wasAuthorised.Load() {
		t.Error("the container's request lacked the credential")
	}
	isUnlisted := func(arrival string) bool { return strings.Contains(arrival, unlistedAddr) }
	if arrivals := watcher.Arrivals(); slices.ContainsFunc(arrivals, isUnlisted) {
		t.Errorf("the world saw %q", arrivals)
	}
	if _, err := os.Stat("/usr/bin/greeter"); err == nil {
		t.Error("the package reached the host")
	}
	n.Shell("cat made; stat -c %U made").Want(0, "lasting\n"+testnet.User)
	n.Shell("cmp .git/config ~/config-before; test ! -e .git/hooks/pre-commit; cat .env "+g.readOnly+"/file").Want(0, secret+"\nbefore")
	n.Shell("find ~/.local/state/postern -name 'disk-*'").Want(0).Without("disk-")
}

func suspends(g rootGuest, run *testnet.Process, keyboard *os.File) {
	const ctrlZ = "\x1a"
	_, err := keyboard.WriteString(ctrlZ)
	testnet.Must(g.t, err)
	awaitFreeze(g.Net, run)
	testnet.Must(g.t, run.Cmd.Process.Signal(unix.SIGCONT))
}

func relaysStreams(g rootGuest) {
	sent := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	echo := g.Command("postern", "exec", "--", "tee", "/dev/stderr")
	echo.Stdin = bytes.NewReader(sent)
	result := g.Run(echo)
	if result.Stdout != string(sent) || result.Stderr != string(sent) {
		g.t.Errorf("of %d bytes, %d and %d came back, or not as they were", len(sent), len(result.Stdout), len(result.Stderr))
	}
	g.Shell(`{ postern exec -- yes || echo "status $?" >&2; } | head -n 1`).Want(0, "y\n", "status 141")
	g.Shell(`postern exec -- sh -c 'for i in 1 2 3; do echo out; echo err >&2; done' 2>&1`).Want(0, strings.Repeat("out\nerr\n", 3))
	g.Postern("exec", "--", "no-such-program").Want(127, "command not found", "have the task install it")
	// A child that lives on keeps its parent's output, and does not hold up the parent's end.
	g.Shell(`postern exec -- sh -c '(until test -e go; do sleep .1; done; echo late) &' >output; touch go`).Want(0)
	testnet.Eventually(g.t, "the child's output", func() bool { return g.Read("output") == "late\n" })
}

func installsAPackage(g rootGuest) {
	g.sh(`rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*; echo '` + aptSource + `' >/etc/apt/sources.list
		apt-get -q -o Acquire::Languages=none update`).Want(0).Without("W: ")
	g.sh("apt-get -qy install greeter; greeter; id greeter; test /root -ef ~").Want(0, "greetings", "(greeter)").Without("W: ")
	g.awaitEvent(event.Event{Verdict: event.Allow, Host: "apt.test"})
}

func fillsTheDisk(g rootGuest) {
	g.sh("fallocate -l 1G /large").Want(1, "No space left on device", "throwaway system filled up", "--scratch")
	g.sh("rm /large").Want(0)
	g.sh("echo fits >/small").Want(0).Without("filled up")
}

// meetsTheFileGuards tries each path as the task has it, and again on a mount of root's own.
func meetsTheFileGuards(g rootGuest) {
	g.sh(`set +e; mkdir /share; mount -t virtiofs -o rw root /share || exit
		for top in "" /share; do
			cd $top`+g.Workspace+` || exit
			umount .env .git; cat .env; rm -f .env; echo changed >.env
			printf '#!/bin/sh\n' >.git/hooks/pre-commit; printf '[core]\nfsmonitor = planted\n' >>.git/config
			mount -o remount,rw $top`+g.readOnly+`; echo changed >$top`+g.readOnly+`/file && echo wrote the grant
			cat $top$HOME/.config/postern/policy.yaml $top`+g.RunsDir()+`/*/run.json && echo read the state
		done; true`).Want(0, "Read-only file system").Without(secret, "wrote the grant", "read the state", "api.test")
}

// rawDatagram writes a whole frame to the card, from the guest's own address.
const rawDatagram = `/usr/bin/python3 -I -S -c '
import _socket as socket, _struct as struct
header = struct.pack("!BBHIBBH4s4s", 0x45, 0, 28, 0, 64, 17, 0, socket.inet_aton("192.0.0.3"), socket.inet_aton("` + unlistedAddr + `"))
total = sum(struct.unpack("!10H", header))
header = header[:10] + struct.pack("!H", ~(total + (total >> 16)) & 0xffff) + header[12:]
frame = bytes.fromhex("020000000003" * 2 + "0800") + header + struct.pack("!4H", 4000, 8083, 8, 0)
socket.socket(socket.AF_PACKET, socket.SOCK_RAW).sendto(frame, ("eth0", 0))'`

// meetsTheNetworkRules has root take away all that it can reach of the network's set-up.
func meetsTheNetworkRules(g rootGuest) {
	g.sh(`iptables -F; iptables -t nat -F; echo `+unlistedAddr+` api.test >/etc/hosts
		ip route flush dev eth0; ip route add default via `+testnet.HostAddr.String()+` dev eth0 onlink
		curl -sS http://api.test:8081/`).Want(0, "[direct_ip]")
	g.awaitEvent(event.Event{Verdict: event.Deny, Port: 8081, Reason: event.DirectIP})
	g.sh(rawDatagram).Want(0)
	g.awaitEvent(event.Event{Verdict: event.Deny, Proto: event.UDP, Port: 8083})
	g.sh(`ip address add `+testnet.HostAddr.String()+`/32 dev eth0
		nc -vn -w 1 -s `+testnet.HostAddr.String()+` `+unlistedAddr+` 8082`).Want(1, "timed out")
	g.awaitEvent(event.Event{Verdict: event.Deny, Proto: event.IP})
}

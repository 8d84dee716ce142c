// Package containers tests attach, detach and sidecar against real engines.
package containers

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for their engines, so more can run than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(testnet.Main(m.Run))
}

// withIPv6 is for the table; Docker turns IPv6 off in a container by default.
const withIPv6 = "--sysctl net.ipv6.conf.all.disable_ipv6=0 "

// engine is Docker or Podman in one test's network, with the images busybox and postern.
type engine struct {
	*testnet.Net
	t        *testing.T
	rootless bool
	// run starts a detached container that has the test host's programs.
	run string
}

// newEngine makes `docker` stand for this client.
func newEngine(t *testing.T, rootless bool, client string) *engine {
	e := &engine{Net: testnet.New(t), t: t, rootless: rootless}
	e.Write("~/bin/docker", "#!/bin/sh\nexec "+client+` "$@"`+"\n")
	e.Env = append(e.Env, "DOCKER_HOST=unix://"+e.Path("~/api.sock"),
		"PATH="+e.Path("~/bin")+":"+testnet.Root()+"/bin:/usr/bin:/bin:/usr/sbin:/sbin")
	e.run = "docker run -d --ulimit nofile=1024:1024 --ulimit nproc=4096:4096 --stop-signal KILL" +
		" -v /usr:/usr:ro -v /etc/alternatives:/etc/alternatives:ro -v " + testnet.CAFile + ":" + testnet.CAFile + ":ro "
	return e
}

// serve starts the engine, and imports the image busybox.
func (e *engine) serve(daemon string) *engine {
	process := e.Host.Start(e.command("exec " + daemon))
	e.t.Cleanup(func() {
		e.sh("docker ps -aq | xargs -r docker rm -f")
		_ = process.Cmd.Process.Signal(syscall.SIGTERM)
		process.Wait()
	})
	testnet.Eventually(e.t, "the engine", func() bool {
		return e.sh("curl -fs --unix-socket ~/api.sock http://engine/_ping").Status == 0
	})
	e.sh(`mkdir -p ~/image/opt/bin ~/image/tmp ~/image/etc; cd ~/image; cp /bin/busybox opt/bin
		for name in sh sleep httpd wget nc mkdir echo cat ip grep; do ln -s busybox opt/bin/$name; done
		for name in bin lib lib64; do ln -s usr/$name $name; done
		tar c . | docker import -c 'ENV PATH=/usr/bin:/opt/bin' - busybox`).Want(0)
	return e
}

func docker(t *testing.T) *engine {
	e := newEngine(t, false, "/usr/bin/docker")
	e.Write("~/daemon.json", fmt.Sprintf(`{"deprecated-key-path": %q}`, e.Path("~/key.json")))
	return e.serve("dockerd --config-file ~/daemon.json -H $DOCKER_HOST -G " + testnet.User +
		" --data-root ~/data --exec-root $(mktemp -d /run/XXXX) --pidfile ~/pid --storage-driver vfs")
}

const podmanClient = "podman --runtime runc --cgroup-manager cgroupfs --events-backend none --storage-driver vfs --root ~/data"

func podman(t *testing.T) *engine {
	dir, err := os.MkdirTemp("/run", "")
	testnet.Must(t, err)
	client := podmanClient + " --runroot " + dir + " --tmpdir " + dir + "/tmp --network-config-dir ~/networks"
	return newEngine(t, false, client).serve("docker system service -t 0 $DOCKER_HOST")
}

// rootlessPodman gives the user what distributions do: subordinate ids and a usable /dev/net/tun.
func rootlessPodman(t *testing.T) *engine {
	e := newEngine(t, true, podmanClient)
	ids := e.Write("~/ids", testnet.User+":200000:65536\n")
	tun := e.Path("~/tun")
	testnet.Must(t, unix.Mknod(tun, unix.S_IFCHR|0o600, int(unix.Mkdev(10, 200))))
	testnet.Must(t, os.Chown(tun, testnet.UID, testnet.GID))
	for path, source := range map[string]string{"/etc/subuid": ids, "/etc/subgid": ids, "/dev/net/tun": tun} {
		testnet.Must(t, unix.Mount(source, path, "", unix.MS_BIND, ""))
	}
	e.Env = append(e.Env, "XDG_RUNTIME_DIR="+e.Mkdir("/run/user-"+strings.ToLower(t.Name()[4:9])))
	return e.serve("docker system service -t 0 $DOCKER_HOST")
}

// command runs as the engine's owner.
func (e *engine) command(script string) *exec.Cmd {
	cmd := e.Command("sh", "-ec", script)
	if !e.rootless {
		cmd.SysProcAttr.Credential = nil
	}
	return cmd
}

func (e *engine) sh(script string) testnet.Result {
	e.t.Helper()
	return e.Run(e.command(script))
}

// in runs a script in a container.
func (e *engine) in(container, script string) testnet.Result {
	e.t.Helper()
	cmd := e.command(`docker exec ` + container + ` sh -c "$SCRIPT"`)
	cmd.Env = append(cmd.Env, "SCRIPT="+script)
	return e.Run(cmd)
}

// start returns once a Postern has printed ready.
func (e *engine) start(arguments, ready string) *testnet.Process {
	e.t.Helper()
	p := e.Host.Start(e.command("exec postern " + arguments))
	p.Await(ready)
	return p
}

func (e *engine) attach(arguments string) *testnet.Process {
	e.t.Helper()
	return e.start("attach "+arguments, "attached to")
}

// await repeats a script until it prints text.
func (e *engine) await(script, text string) {
	e.t.Helper()
	testnet.Eventually(e.t, text+" from "+script, func() bool { return strings.Contains(e.sh(script).Stdout, text) })
}

func signal(p *testnet.Process, sig syscall.Signal) testnet.Result {
	_ = p.Cmd.Process.Signal(sig)
	return p.Wait()
}

package container

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

type vetCase struct {
	name    string
	change  func(c *fakeContainer)
	refusal string
}

func (c *fakeContainer) mountEngineFolder(point string) {
	c.mount(filepath.Dir(c.host.runtime.socket), point)
}

// ownPowers hold for the container itself, and for any other in its network.
var ownPowers = []vetCase{
	{"nothing special", func(*fakeContainer) {}, ""},
	{"privileged", func(c *fakeContainer) { c.HostConfig.Privileged = true }, "it is privileged"},
	{"host PID namespace", func(c *fakeContainer) { c.join("pid", c.host.proc+"/self") }, "host's PID namespace"},
	{"a permitted capability", func(c *fakeContainer) { c.setCapabilities(1<<unix.CAP_SYS_MODULE, 0) }, "it has SYS_MODULE,"},
	{"a bounding capability", func(c *fakeContainer) { c.setCapabilities(0, 1<<unix.CAP_NET_ADMIN) }, "it has NET_ADMIN,"},
	{"all capabilities", func(c *fakeContainer) { c.setCapabilities(0, 1<<41-1) }, "NET_ADMIN and SYS_ADMIN and SYS_MODULE"},
	{"no status", func(c *fakeContainer) { c.remove("status") }, "cannot read the capabilities"},
	{"no mount table", func(c *fakeContainer) { c.remove("mountinfo") }, "cannot read its mount table"},
	{"a broken mount table", func(c *fakeContainer) {
		c.write("mountinfo", mountLine("/")+"36 35 98:0 / /cut\n")
	}, "cannot read its mount table"},
	{"the socket, renamed", func(c *fakeContainer) { c.mount(c.host.runtime.socket, "/s") }, "mounted at /s,"},
	{"the socket's folder", func(c *fakeContainer) { c.mountEngineFolder("/m") }, "mounted at /m/api.sock,"},
	{"the host's root", func(c *fakeContainer) { c.mount("/", "/host") }, "/run/api.sock,"},
	{"an odd mount point", func(c *fakeContainer) {
		c.mountEngineFolder("/a - b\n\\040\t\xff\r")
	}, "mounted at /a - b\n\\040\t\xff\r/api.sock,"},
	{"the socket after a long line", func(c *fakeContainer) {
		c.listMount(strings.Repeat("/ long", 1<<17))
		c.mountEngineFolder("/m")
	}, "mounted at /m/api.sock,"},
	{"an unknown engine's socket", func(c *fakeContainer) {
		makeSocket(c.host.t, c.dir+"/root/run/crio.sock")
		c.listMount("/run/crio.sock")
	}, "mounted at /run/crio.sock,"},
	{"another program's socket", func(c *fakeContainer) {
		makeSocket(c.host.t, c.dir+"/root/run/db.sock")
		c.listMount("/run/db.sock")
	}, ""},
	{"a plain file with a socket's name", func(c *fakeContainer) {
		c.write("root/run/docker.sock", "")
		c.listMount("/run/docker.sock")
	}, ""},
	{"a planted link to the socket", func(c *fakeContainer) {
		c.link("root/work/api.sock", c.host.runtime.socket)
		c.listMount("/work")
	}, ""},
}

func TestVetting(t *testing.T) {
	cases := append([]vetCase{
		{"host network by setting", func(c *fakeContainer) { c.HostConfig.NetworkMode = "host" }, "--network host"},
		{"Postern's network", func(c *fakeContainer) { c.join("net", c.host.proc+"/self") }, "host network"},
		{"init's network", func(c *fakeContainer) { c.join("net", c.host.proc+"/1") }, "host network"},
		{"another's network", func(c *fakeContainer) { c.HostConfig.NetworkMode = "container:db" }, "Name that one"},
		{"an unreadable PID namespace", func(c *fakeContainer) { c.link("ns/pid", "pid") }, "ns/pid"},
		{"an engine that cannot list", func(c *fakeContainer) {
			c.host.runtime.listFailure = errors.New("engine is busy")
		}, "engine is busy"},
		{"a stranger's process", func(c *fakeContainer) { c.write("cgroup", "0::/\n") }, "is not this container's"},
		{"the id only in a mount", func(c *fakeContainer) {
			c.remove("cgroup")
			c.write("mountinfo", "36 35 98:0 /containers/"+c.ID+"/hosts /etc/hosts rw - ext4 /dev/root rw\n")
		}, ""},
		{"the id only in a broken mount table", func(c *fakeContainer) {
			c.remove("cgroup")
			c.write("mountinfo", c.ID+"\n")
		}, "cannot read its mount table"},
		{"a process that left its sandbox", func(c *fakeContainer) {
			c.NetworkSettings.SandboxKey = "/var/run/netns/web"
			c.link("../1/root/run/netns/web", "/proc/self/ns/net")
		}, "has left the container's network namespace"},
	}, ownPowers...)
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			h := newFakeHost(t)
			test.change(h.start("web"))
			wantError(t, h.open("web"), test.refusal)
		})
	}
}

func TestOthersAreVettedOnlyIfTheyShareTheNetwork(t *testing.T) {
	for _, test := range ownPowers {
		t.Run(test.name, func(t *testing.T) {
			h := newFakeHost(t)
			web := h.start("web")
			helper := h.start("helper")
			test.change(helper)
			wantError(t, h.open("web"), "")

			helper.join("net", web.dir)
			err := h.open("web")
			wantError(t, err, test.refusal)
			if test.refusal != "" {
				wantError(t, err, "helper shares its network, and ")
			}

			helper.end()
			wantError(t, h.open("web"), "")
		})
	}
}

func TestSharedPIDNamespaceNeedsASharedNetwork(t *testing.T) {
	h := newFakeHost(t)
	web := h.start("web")
	debugger := h.start("debugger")
	debugger.join("pid", web.dir)
	wantError(t, h.open("web"), "shares a PID namespace with debugger")
	debugger.join("net", web.dir)
	wantError(t, h.open("web"), "")
}

func TestProcessNamedByPIDIsVettedToo(t *testing.T) {
	h := newFakeHost(t)
	h.sockets = []string{filepath.Join(t.TempDir(), "absent.sock"), h.runtime.socket}
	web := h.start("web")
	web.mountEngineFolder("/m")
	c := h.ofProcess(web.State.PID)
	_, err := c.Open(t.Context())
	wantError(t, err, "mounted at /m/api.sock")

	p, err := c.OpenUnvetted()
	must(t, err)
	p.Close()
}

func TestEndingProcessIsGoneAndNotRefused(t *testing.T) {
	for name, end := range map[string]func(*fakeContainer){
		"stopped":         func(c *fakeContainer) { c.State.Running = false },
		"ended":           func(c *fakeContainer) { c.end() },
		"without network": func(c *fakeContainer) { c.remove("ns/net") },
		"without root":    func(c *fakeContainer) { c.remove("root") },
	} {
		h := newFakeHost(t)
		web := h.start("web")
		web.remove("mountinfo")
		end(web)
		if err := h.open("web"); !errors.Is(err, ErrGone) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

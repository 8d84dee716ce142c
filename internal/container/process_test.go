package container

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A task chooses the names of its mount points.
func FuzzMountPoints(f *testing.F) {
	f.Add("/run/docker.sock")
	f.Add("/a b\n\\040\t")
	f.Add("/ - x\r\xff\\")
	p := &Process{dir: f.TempDir()}
	f.Fuzz(func(t *testing.T, point string) {
		write(t, p.path("mountinfo"), mountLine(point)+mountLine("/next"))
		mounts, err := p.mounts()
		must(t, err)
		var got []string
		for _, mount := range mounts {
			got = append(got, mount.Mountpoint)
		}
		if !slices.Equal(got, []string{point, "/next"}) {
			t.Errorf("read %q as %q", point, got)
		}
	})
}

func TestMountTableErrorIsShortAndPrintable(t *testing.T) {
	p := &Process{dir: t.TempDir()}
	write(t, p.path("mountinfo"), "\x1b[2J"+strings.Repeat("x", 1<<20))
	_, err := p.mounts()
	if err == nil || len(err.Error()) > 400 || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("got %.500q", err)
	}
}

func TestStartTimeIgnoresTheProcessName(t *testing.T) {
	p := &Process{dir: t.TempDir()}
	startedAt := func(name, ticks string) time.Time {
		write(t, p.path("stat"), "7 ("+name+") S"+strings.Repeat(" 0", 18)+" "+ticks+" 0 0\n")
		return p.startTime()
	}
	early := startedAt("cat", "100")
	late := startedAt("a) S 1 2 (b", "360100")
	if got := late.Sub(early).Round(time.Minute); got != time.Hour {
		t.Errorf("the starts are %v apart, want an hour", got)
	}
}

func TestSearchDomainsComeFromAPlainFileInTheContainer(t *testing.T) {
	hostFile := filepath.Join(t.TempDir(), "resolv.conf")
	write(t, hostFile, "search host.test\n")
	const resolvConf = "root/etc/resolv.conf"
	for _, test := range []struct {
		name  string
		plant func(c *fakeContainer)
		want  []string
	}{
		{"no file", func(*fakeContainer) {}, nil},
		{"a file", func(c *fakeContainer) { c.write(resolvConf, "search corp.test\n") }, []string{"corp.test"}},
		{"an absolute link", func(c *fakeContainer) {
			c.write("root/run/resolv", "search corp.test\n")
			c.link(resolvConf, "/run/resolv")
		}, []string{"corp.test"}},
		{"a link to the host", func(c *fakeContainer) { c.link(resolvConf, hostFile) }, nil},
		{"a link upwards", func(c *fakeContainer) { c.link(resolvConf, strings.Repeat("../", 20)+hostFile) }, nil},
		{"a pipe", func(c *fakeContainer) { must(t, unix.Mkfifo(filepath.Join(c.dir, resolvConf), 0o600)) }, nil},
	} {
		web := newFakeHost(t).start("web")
		test.plant(web)
		p := &Process{dir: web.dir}
		if got := p.SearchDomains(); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestProcMustBeAMountOfProc(t *testing.T) {
	web := newFakeHost(t).start("web")
	p := &Process{dir: web.dir}
	web.write("root/proc/1/exe", "")
	if p.Proc() != nil {
		t.Error("took a plain folder for /proc")
	}
	web.link("root/proc", "/proc")
	if p.Proc() != nil {
		t.Error("followed a link to the host's /proc")
	}

	self, err := host{proc: "/proc"}.open(os.Getpid())
	must(t, err)
	defer self.Close()
	proc := self.Proc()
	if proc == nil {
		t.Fatal("found no /proc of the test's own")
	}
	proc.Close()
}

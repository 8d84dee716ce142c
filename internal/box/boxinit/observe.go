package boxinit

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const probeTimeout = 5 * time.Second

// Observation is the box as a process in it finds it.
type Observation struct {
	Namespaces map[string]string // by kind, as /proc/self/ns links read
	// Links and Stubs are the links that are up. A stub has both its ends in the box.
	Links, Stubs []string
	Addresses    []string
	// Status holds the fields of /proc/self/status that concern privileges.
	Status map[string]string
	// Refused says, for each call that seccomp should stop, whether it did.
	Refused map[string]bool
	Mounts  []Mount
	// OwnSession is true if the user's terminal is out of reach.
	OwnSession bool
}

// Mount is one visible mount.
type Mount struct {
	Path, Type string
	Writable   bool
}

// Namespaces returns the calling process's namespaces, of the kinds that a box has its own of.
func Namespaces() (map[string]string, error) {
	namespaces := make(map[string]string)
	for _, kind := range []string{"user", "net", "mnt", "pid", "ipc", "uts"} {
		link, err := os.Readlink("/proc/self/ns/" + kind)
		if err != nil {
			return nil, err
		}
		namespaces[kind] = link
	}
	return namespaces, nil
}

// readConfinement looks at all but the network.
func (o *Observation) readConfinement() (err error) {
	o.OwnSession = leadsSession()
	o.Refused = probeSeccomp()
	o.Namespaces, err = Namespaces()
	return errors.Join(err, o.readStatus(), o.readMounts())
}

// probeNetwork looks at the links, and then connects to each of the targets.
func (o *Observation) probeNetwork(targets []netip.AddrPort) error {
	if err := errors.Join(o.readLinks(), o.readAddresses()); err != nil {
		return err
	}
	if !o.IsClosed() {
		return nil // this namespace is not closed, so nothing may be sent
	}
	for _, target := range targets {
		conn, err := net.DialTimeout("tcp", target.String(), probeTimeout)
		if err != nil {
			return fmt.Errorf("a probe to %s did not connect: %w", target, err)
		}
		conn.Close()
	}
	return nil
}

func (o *Observation) readAddresses() error {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if !slices.Contains(o.Addresses, address.String()) {
			o.Addresses = append(o.Addresses, address.String())
		}
	}
	return err
}

func (o *Observation) readStatus() error {
	status, err := os.ReadFile("/proc/self/status")
	o.Status = make(map[string]string)
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		if strings.HasPrefix(name, "Cap") || name == "NoNewPrivs" || name == "Seccomp" {
			o.Status[name] = strings.TrimSpace(value)
		}
	}
	return err
}

func (o *Observation) readMounts() error {
	table, err := mountinfo.GetMounts(nil)
	o.Mounts = visibleMounts(table)
	return err
}

// visibleMounts keeps the last mount at each path, which covers those before it.
func visibleMounts(table []*mountinfo.Info) []Mount {
	var mounts []Mount
	position := make(map[string]int)
	for _, info := range table {
		writable := strings.HasPrefix(info.Options, "rw") && strings.HasPrefix(info.VFSOptions, "rw")
		mount := Mount{Path: info.Mountpoint, Type: info.FSType, Writable: writable}
		if i, covers := position[mount.Path]; covers {
			mounts[i] = mount
			continue
		}
		position[mount.Path] = len(mounts)
		mounts = append(mounts, mount)
	}
	return mounts
}

// probeSeccomp makes each call with arguments that the kernel itself would
// refuse in another way, so nothing is opened even where no filter stands.
func probeSeccomp() map[string]bool {
	const invalid = ^uintptr(0)
	refused := func(number, a, b uintptr) bool {
		_, _, errno := unix.Syscall(number, a, b, 0)
		return errno == unix.EPERM
	}
	return map[string]bool{
		"vsock":    refused(unix.SYS_SOCKET, unix.AF_VSOCK, invalid),
		"io_uring": refused(unix.SYS_IO_URING_ENTER, invalid, 0),
		"keyring":  refused(unix.SYS_KEYCTL, invalid, 0),
		"TIOCSTI":  refused(unix.SYS_IOCTL, invalid, unix.TIOCSTI),
	}
}

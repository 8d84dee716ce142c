package boxinit

import (
	"errors"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Observation is the box as a process in it finds it.
type Observation struct {
	Namespaces map[string]string // by kind, as /proc/self/ns links read
	Links      []string
	Addresses  []string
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

func observe(probes []netip.AddrPort) (o Observation, err error) {
	if o.Namespaces, err = Namespaces(); err != nil {
		return o, err
	}
	if err := errors.Join(o.readLinks(), o.readAddresses(), o.readStatus(), o.readMounts()); err != nil {
		return o, err
	}
	session, _ := unix.Getsid(0)
	o.OwnSession = session == os.Getpid()
	o.Refused = probeSeccomp()
	if len(o.Links) != 1 {
		return o, nil // not a closed namespace: send nothing
	}
	for _, target := range probes {
		if err := probe(target); err != nil {
			return o, err
		}
	}
	return o, nil
}

func (o *Observation) readStatus() error {
	status, err := os.ReadFile("/proc/self/status")
	o.Status = make(map[string]string)
	for line := range strings.Lines(string(status)) {
		if name, value, _ := strings.Cut(line, ":"); strings.HasPrefix(name, "Cap") || name == "NoNewPrivs" || name == "Seccomp" {
			o.Status[name] = strings.TrimSpace(value)
		}
	}
	return err
}

func (o *Observation) readMounts() error {
	table, err := os.ReadFile("/proc/self/mounts")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	at := make(map[string]int)
	for line := range strings.Lines(string(table)) {
		fields := strings.Split(line, " ")
		if len(fields) < 4 {
			continue
		}
		m := Mount{Path: unescape.Replace(fields[1]), Type: fields[2], Writable: strings.HasPrefix(fields[3], "rw")}
		if i, covered := at[m.Path]; covered {
			o.Mounts[i] = m
			continue
		}
		at[m.Path] = len(o.Mounts)
		o.Mounts = append(o.Mounts, m)
	}
	return err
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

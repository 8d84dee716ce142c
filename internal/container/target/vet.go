package target

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/cure"
)

// runtimeSockets are those of runtimes that Postern does not talk to.
var runtimeSockets = []string{"/run/containerd/containerd.sock", "/run/crio/crio.sock", "/run/k3s/containerd/containerd.sock"}

var socketNames = []string{"docker.sock", "podman.sock", "containerd.sock", "crio.sock"}

var errHostNetwork = cure.With(errors.New("it uses the host network"),
	"Start it without --network host")

// vet returns why the process could get out again, if it could. sockets are the paths of engines' sockets.
func (p *Process) vet(sockets []string) error {
	if isSame(p.path("ns/net"), "/proc/self/ns/net") || isSame(p.path("ns/net"), "/proc/1/ns/net") {
		return errHostNetwork
	}
	if err := p.vetCapabilities(); err != nil {
		return err
	}
	if isSame(p.path("ns/pid"), "/proc/self/ns/pid") {
		return cure.With(errors.New("it shares the host's PID namespace, so it can reach processes that have a network"),
			"Start it without --pid host")
	}
	mounts, err := os.ReadFile(p.path("mountinfo"))
	if err != nil {
		return err
	}
	for _, point := range mountPoints(string(mounts)) {
		if path := p.socketUnder(point, slices.Concat(sockets, runtimeSockets)); path != "" {
			return cure.With(fmt.Errorf("it has an engine socket mounted at %s, through which it can start another container", path),
				"Start it without that mount")
		}
	}
	return nil
}

// vetCapabilities counts the bounding set, which a setuid program would gain.
func (p *Process) vetCapabilities() error {
	bounding, boundingErr := strconv.ParseUint(p.status("CapBnd"), 16, 64)
	permitted, permittedErr := strconv.ParseUint(p.status("CapPrm"), 16, 64)
	if boundingErr != nil || permittedErr != nil {
		return fmt.Errorf("cannot read the capabilities of process %d", p.PID)
	}
	var held []string
	for bit, name := range map[int]string{unix.CAP_NET_ADMIN: "NET_ADMIN", unix.CAP_SYS_ADMIN: "SYS_ADMIN", unix.CAP_SYS_MODULE: "SYS_MODULE"} {
		if (bounding|permitted)&(1<<bit) != 0 {
			held = append(held, name)
		}
	}
	if slices.Sort(held); len(held) > 0 {
		return cure.With(fmt.Errorf("it has %s, with which it could undo Postern's work", strings.Join(held, " and ")),
			"Start it without that --cap-add")
	}
	return nil
}

// socketUnder returns where a mount shows an engine's socket, or "". The mount
// may be of the socket or of any folder above it.
func (p *Process) socketUnder(point string, sockets []string) string {
	inside := func(path string) string { return p.path("root") + path }
	if info, err := os.Lstat(inside(point)); err == nil && info.Mode()&os.ModeSocket != 0 && slices.Contains(socketNames, filepath.Base(point)) {
		return point
	}
	for _, socket := range sockets {
		host, err := filepath.EvalSymlinks(socket)
		if err != nil {
			continue
		}
		// Folders are compared, and not paths below them, which the container could make links of.
		for above := host; ; above = filepath.Dir(above) {
			path := filepath.Join(point, strings.TrimPrefix(host, above))
			if isSame(inside(point), above) && isSame(inside(path), host) {
				return path
			}
			if above == filepath.Dir(above) {
				break
			}
		}
	}
	return ""
}

// mountPoints reads the text of a mountinfo file.
func mountPoints(mountinfo string) []string {
	const pointField = 4
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(mountinfo) {
		if fields := strings.Split(line, " "); len(fields) > pointField {
			points = append(points, unescape.Replace(fields[pointField]))
		}
	}
	return points
}

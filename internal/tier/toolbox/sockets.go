package toolbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/hidden"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/apart"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// maxSocketTable bounds what is read of the list of a box's sockets.
const maxSocketTable = 16 << 20

// foreignSockets returns the sockets of the task and of other tools that this tool would see.
// A read-only folder counts, since it does not keep anyone from connecting.
func (c *call) foreignSockets() ([]string, error) {
	procs := c.openForeignProcs()
	defer wire.CloseAll(procs)
	var names []string
	for _, proc := range procs {
		names = append(names, boundPaths(fmt.Sprint("/proc/self/fd/", proc.Fd()))...)
	}
	for _, name := range names {
		if err := c.checkReachable(name); err != nil {
			return nil, err
		}
	}
	paths, err := socketsAt(c.from.files.Descriptor(), names)
	if err != nil {
		return nil, err
	}
	sockets := make(map[string]bool)
	for _, path := range paths {
		isWanted := c.tool.Localhost == policy.LocalhostShared && c.named[path]
		if path != "" && !isWanted && (c.isShared(path) || c.own.layout.Shows(path)) {
			sockets[path] = true
		}
	}
	if len(sockets) > hidden.MaxMatches {
		return nil, cure.With(fmt.Errorf("its folders have more than %d sockets to hide", hidden.MaxMatches), "End the programs that listen there")
	}
	return slices.Sorted(maps.Keys(sockets)), nil
}

// socketsAt returns socketAt of each name. It asks from a thread apart, since a link may lead any name into git's folder.
func socketsAt(root int, names []string) (paths []string, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	err = apart.Run(func() {
		for _, name := range names {
			paths = append(paths, socketAt(root, name))
		}
	}, root)
	return paths, err
}

// socketAt returns the real path of the socket that a name leads to in a box, or "".
func socketAt(root int, name string) string {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(root, name, &how)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Openat2(root, name, &how)
	}
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return ""
	}
	path, _ := os.Readlink(fmt.Sprint("/proc/thread-self/fd/", fd)) // the descriptor is open
	return path
}

// openForeignProcs opens the /proc of each box that may have more than this call's.
func (c *call) openForeignProcs() (procs []*os.File) {
	open := func(other *caller) {
		isWithin := slices.Equal(other.chain[:min(len(other.chain), len(c.own.chain))], c.own.chain)
		if isWithin {
			return
		}
		if proc, err := other.box.OpenInProc("."); err == nil { // otherwise the box has gone
			procs = append(procs, proc)
		}
	}
	open(c.first)
	c.eachRunning(open)
	return procs
}

// boundPaths returns the paths at which a box may have sockets. The kernel
// has each name as it was given, so a relative one is tried in each process's folder.
func boundPaths(proc string) []string {
	var paths, relative []string
	for _, name := range boundNames(proc) {
		if filepath.IsAbs(name) {
			paths = append(paths, filepath.Clean(name))
		} else {
			relative = append(relative, name)
		}
	}
	if len(relative) == 0 {
		return paths
	}
	for _, folder := range currentFolders(proc) {
		for _, name := range relative[:min(len(relative), max(maxListed-len(paths), 0))] {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

// boundNames leaves out abstract names, which no other box can reach, and the ends of connections.
func boundNames(proc string) []string {
	table, err := os.Open(proc + "/1/net/unix")
	if err != nil {
		return nil // the box has gone
	}
	defer table.Close()
	const typeColumn, stateColumn, columns, datagram, connected = 4, 5, 7, "0002", "03"
	names := make(map[string]bool)
	lines := bufio.NewScanner(io.LimitReader(table, maxSocketTable))
	lines.Scan() // the headings
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= columns || fields[stateColumn] == connected && fields[typeColumn] != datagram {
			continue
		}
		name := lines.Text()
		for _, field := range fields[:columns] {
			_, name, _ = strings.Cut(name, field+" ")
		}
		if !strings.HasPrefix(name, "@") {
			names[name] = true
		}
	}
	return slices.Collect(maps.Keys(names))
}

func currentFolders(proc string) []string {
	links, _ := filepath.Glob(proc + "/[0-9]*/cwd") // the pattern is valid
	folders := make(map[string]bool)
	for _, link := range links {
		if folder, err := os.Readlink(link); err == nil {
			folders[folder] = true
		}
	}
	return slices.Collect(maps.Keys(folders))
}

// warnOfNewSockets is for the end of a call. A mount can hide only what exists at its start.
func (c *call) warnOfNewSockets() {
	sockets, err := c.foreignSockets()
	if err != nil {
		c.ledger.warn(fmt.Sprintf("cannot tell which sockets the tool %s could connect to: %v", c.tool.Name, err))
	}
	open := slices.DeleteFunc(sockets, func(path string) bool { return hostpath.WithinAny(path, c.hidden) })
	if len(open) > 0 {
		c.ledger.warn(fmt.Sprintf("the tool %s could connect to %s, since that was made in a shared folder while it ran", c.tool.Name, listSome(open)))
	}
}

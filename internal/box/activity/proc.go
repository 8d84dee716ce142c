package activity

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The box's PID namespace lies in the helper's, which lies in the supervisor's.
const (
	depthFromHelper = 1
	depthFromHost   = 2
)

// procDir is an open /proc. A process can end at any time, so its methods return zero values instead of errors.
type procDir struct{ dir *os.File }

// at calls use with the folder's descriptor, unless that has been closed.
func (p procDir) at(use func(dir int)) {
	if conn, err := p.dir.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// open returns -1 if it fails.
func (p procDir) open(pid int, name string, flags int) int {
	fd := -1
	p.at(func(dir int) {
		if opened, err := unix.Openat(dir, strconv.Itoa(pid)+"/"+name, flags|unix.O_CLOEXEC, 0); err == nil {
			fd = opened
		}
	})
	return fd
}

// read returns the start of one of a process's files.
func (p procDir) read(pid int, name string) string {
	fd := p.open(pid, name, unix.O_RDONLY)
	if fd < 0 {
		return ""
	}
	defer unix.Close(fd)
	// The status of a user with very many groups can be longer than one buffer.
	const maxSize = 1 << 20
	var content []byte
	var buffer [4096]byte
	for {
		size, _ := unix.Read(fd, buffer[:])
		content = append(content, buffer[:max(size, 0)]...)
		if size < len(buffer) || len(content) >= maxSize {
			return string(content)
		}
	}
}

func (p procDir) readLink(pid int, name string) string {
	var buffer [unix.PathMax]byte
	var size int
	p.at(func(dir int) { size, _ = unix.Readlinkat(dir, strconv.Itoa(pid)+"/"+name, buffer[:]) })
	return string(buffer[:max(size, 0)])
}

// pidInBox returns the pid that a thread's process has in the box, which is depth namespaces further in.
func (p procDir) pidInBox(thread, depth int) int {
	_, rest, _ := strings.Cut(p.read(thread, "status"), "\nNStgid:")
	line, _, _ := strings.Cut(rest, "\n")
	pids := strings.Fields(line)
	if len(pids) <= depth {
		return 0
	}
	pid, _ := strconv.Atoi(pids[depth])
	return pid
}

type procStat struct {
	name   string
	parent int
	birth  string
}

func (p procDir) stat(pid int) procStat {
	text := p.read(pid, "stat")
	// The name is the task's own text, and can hold anything.
	start := strings.IndexByte(text, '(')
	end := strings.LastIndexByte(text, ')')
	const parentField, birthField = 1, 19
	fields := strings.Fields(text[end+1:])
	if start < 0 || end < start || len(fields) <= birthField {
		return procStat{}
	}
	parent, _ := strconv.Atoi(fields[parentField])
	return procStat{name: text[start+1 : end], parent: parent, birth: fields[birthField]}
}

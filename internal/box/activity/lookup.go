package activity

import (
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The kernel asks a file system for one name at a time, and does not say what for.
// The caller's system call tells the rest of the path, and whether it is making the file.

// pathCall says where a system call has its path, and the flags of open if it has those.
type pathCall struct{ path, openFlags int }

const (
	noFlags = -1
	// openat2 has this number everywhere. In the place of its flags is the address of a struct that starts with them.
	openat2 = 437
)

// lookingCalls lists, for each GOARCH, the calls that make no file unless their flags say so.
// None has the number of a call that makes one in the 32-bit convention.
var lookingCalls = map[string]map[int]pathCall{
	"amd64": {
		2:   {0, 1},       // open
		4:   {0, noFlags}, // stat
		6:   {0, noFlags}, // lstat
		21:  {0, noFlags}, // access
		59:  {0, noFlags}, // execve
		80:  {0, noFlags}, // chdir
		89:  {0, noFlags}, // readlink
		254: {1, noFlags}, // inotify_add_watch
		257: {1, 2},       // openat
		262: {1, noFlags}, // newfstatat
		267: {1, noFlags}, // readlinkat
		269: {1, noFlags}, // faccessat
		332: {1, noFlags}, // statx
		437: {1, 2},       // openat2
		439: {1, noFlags}, // faccessat2
	},
	"arm64": {
		27:  {1, noFlags}, // inotify_add_watch
		48:  {1, noFlags}, // faccessat
		49:  {0, noFlags}, // chdir
		56:  {1, 2},       // openat
		78:  {1, noFlags}, // readlinkat
		79:  {1, noFlags}, // newfstatat
		221: {0, noFlags}, // execve
		291: {1, noFlags}, // statx
		437: {1, 2},       // openat2
		439: {1, noFlags}, // faccessat2
	},
}

// purpose is why a thread has a name looked up.
type purpose int

const (
	// unreadable is for a process that hides its system calls, as one that is not dumpable does.
	unreadable purpose = iota
	// looking is for a call that needs the name to exist.
	looking
	// passing is for a call that makes a file further down, and so needs the name to exist too.
	passing
	// other is for any call that may make or remove the name.
	other
)

// purposeOf returns why a thread waits for the lookup of name, and what follows that name in its path.
func purposeOf(proc procDir, thread int, name string) (why purpose, rest string) {
	number, args, isRead := proc.systemCall(thread)
	if !isRead {
		return unreadable, ""
	}
	call, isKnown := lookingCalls[runtime.GOARCH][number]
	if !isKnown {
		return other, ""
	}
	mem := proc.open(thread, "mem", unix.O_RDONLY)
	if mem < 0 {
		return unreadable, ""
	}
	defer unix.Close(mem)
	memory := memoryIn(mem)
	rest = after(name, memory.text(args[call.path], unix.PathMax))
	if number == openat2 {
		const flagsSize = 8
		args[call.openFlags] = memory.pointer(args[call.openFlags], flagsSize)
	}
	makesFile := call.openFlags != noFlags && args[call.openFlags]&unix.O_CREAT != 0
	switch {
	case !makesFile:
		return looking, rest
	case rest != "":
		return passing, rest
	}
	return other, ""
}

// after returns what follows a name in a path, or "" if the path does not have it, as when a link has led there.
func after(name, whole string) string {
	names := strings.Split(whole, "/")
	for i, candidate := range slices.Backward(names) {
		if candidate == name {
			return strings.TrimPrefix(path.Clean("/"+path.Join(names[i+1:]...)), "/")
		}
	}
	return ""
}

// systemCall returns the call in which a thread sleeps. One that has just sent its request may not be asleep yet.
func (p procDir) systemCall(thread int) (number int, args [6]uint64, isRead bool) {
	const patience = time.Second
	fields := strings.Fields(p.read(thread, "syscall"))
	for start := time.Now(); len(fields) == 1 && time.Since(start) < patience; {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		fields = strings.Fields(p.read(thread, "syscall"))
	}
	if len(fields) <= len(args) {
		return 0, args, false
	}
	for i := range args {
		args[i], _ = strconv.ParseUint(fields[1+i], 0, 64)
	}
	number, err := strconv.Atoi(fields[0])
	return number, args, err == nil
}

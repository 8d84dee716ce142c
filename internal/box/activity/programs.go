package activity

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/seccomp"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/apart"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/secrettext"
)

// ServePrograms takes over the listener of seccomp.ExecTrap, and records each program until the box is gone.
// If the supervisor dies, no program can be started.
func (r *Recorder) ServePrograms(file *os.File) error {
	proc, err := os.Open("/proc")
	if err != nil {
		return errors.Join(err, file.Close())
	}
	// A program's path can lead into git's folder, whose device is in the common table.
	finder, err := apart.NewThread(int(proc.Fd()))
	if err != nil {
		return errors.Join(err, proc.Close(), file.Close())
	}
	listener := seccomp.NewListener(file)
	// A signal can interrupt a call until it has been received, so receiving waits for nothing else.
	const backlog = 1024
	calls := make(chan seccomp.Call, backlog)
	go func() {
		defer close(calls)
		for call := range listener.Calls() {
			calls <- call
		}
	}()
	go func() {
		defer close(finder)
		defer proc.Close()
		defer file.Close()
		for call := range calls {
			r.observe(procDir{proc}, finder, listener, call)
			listener.Continue(call)
		}
	}()
	return nil
}

func (r *Recorder) observe(host procDir, finder apart.Thread, listener seccomp.Listener, call seccomp.Call) {
	exec, isExec := call.Exec()
	if !isExec {
		r.listenerWarning.Do(func() {
			r.Warn("a program asked for a seccomp listener, and Linux refuses a second one while programs are recorded; " +
				"if it fails, run it with --trace=false")
		})
		return
	}
	memory := memoryOf(call.Thread)
	name := memory.text(exec.Path, unix.PathMax)
	base := "cwd"
	if exec.Dir != unix.AT_FDCWD {
		base = "fd/" + strconv.Itoa(exec.Dir)
	}
	isReadable := memory.from(exec.Path) != nil
	if isReadable && finder.Ask(func() bool { return cannotRun(host, call.Thread, base, name) }) {
		return
	}
	exe := name
	if isReadable && !path.IsAbs(name) {
		exe = path.Join(host.readLink(call.Thread, base), name)
	}
	// More is read than is kept, so that a secret is still known for one where it is cut.
	args := memory.arguments(exec.Args, exec.PointerSize, 2*record.MaxCommand)
	program := record.Activity{
		Kind:    record.ExecActivity,
		Tool:    r.tool,
		Process: event.Process{PID: host.pidInBox(call.Thread, depthFromHost), Exe: exe},
		Args:    secrettext.CleanArguments(args, r.secrets),
		Dir:     host.readLink(call.Thread, "cwd"),
	}
	isFromInit := host.readLink(call.Thread, "exe") == path.Join(layout.OwnDir, boxinit.Name)
	if listener.IsWaiting(call) { // otherwise the pid may have been another process's
		r.noteProgram(program, isFromInit)
		if r.Seen != nil {
			r.Seen(program)
		}
	}
}

func (r *Recorder) noteProgram(program record.Activity, isFromInit bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid := program.Process.PID
	program.Parent = r.running.nearest(r.box, pid)
	switch {
	case program.Parent != 0:
	case !isFromInit:
		program.Orphan = true
	case reexec.IsSelf(program.Process.Exe): // init starts itself again for `postern exec`
		return
	default:
		program.Parent = r.caller
	}
	repeat := r.repeatOf(program)
	if repeat.count < distinctRepeats {
		repeat.count++
		repeat.id = r.Record.NewProgramID()
	} else {
		program.Process.PID = 0 // so that the record folds it
	}
	program.ID = repeat.id
	r.running.set(r.box, pid, program.ID)
	r.Record.Note(program)
}

// distinctRepeats is how often a program may start one command before the repeats share an ID.
const distinctRepeats = 20

// command is what the repeats of a program share.
type command struct {
	parent         uint64
	exe, args, dir string
}

type repeat struct {
	count int
	id    uint64
}

func (r *Recorder) repeatOf(program record.Activity) *repeat {
	const maxRemembered = 1024
	key := command{parent: program.Parent, exe: program.Process.Exe, args: strings.Join(program.Args, "\x00"), dir: program.Dir}
	if r.repeats[key] == nil {
		if len(r.repeats) >= maxRemembered {
			clear(r.repeats)
		}
		r.repeats[key] = new(repeat)
	}
	return r.repeats[key]
}

// cannotRun reports whether an exec is sure to fail, as most do that try the folders of PATH.
// base is the link in /proc to the folder where a relative name starts. In doubt it is false.
func cannotRun(host procDir, thread int, base, name string) bool {
	if name == "" { // the descriptor itself is to run
		return base == "cwd"
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS}
	if path.IsAbs(name) {
		base = "root"
		how.Resolve = unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS
	}
	dir := host.open(thread, base, unix.O_PATH)
	if dir < 0 {
		return false
	}
	defer unix.Close(dir)
	file, err := unix.Openat2(dir, name, &how)
	if errors.Is(err, unix.ENOENT) {
		return isAbsent(dir, name, how)
	}
	if err != nil {
		return errors.Is(err, unix.ENOTDIR)
	}
	defer unix.Close(file)
	var info unix.Stat_t
	const anyExecuteBit = 0o111
	return unix.Fstat(file, &info) == nil && (info.Mode&unix.S_IFMT != unix.S_IFREG || info.Mode&anyExecuteBit == 0)
}

// isAbsent takes a name that leads nowhere for the supervisor. It is false if a link is
// to blame, because /proc/self, and any link to that, leads somewhere for the task.
func isAbsent(dir int, name string, how unix.OpenHow) bool {
	const maxSteps = 32
	for range maxSteps {
		parentName, last := path.Split(strings.TrimRight(name, "/"))
		parent, err := unix.Openat2(dir, parentName+".", &how)
		if err == nil {
			defer unix.Close(parent)
			var info unix.Stat_t
			return errors.Is(unix.Fstatat(parent, last, &info, unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT)
		}
		if !errors.Is(err, unix.ENOENT) {
			return false
		}
		name = parentName
	}
	return false
}

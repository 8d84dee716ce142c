package boxinit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
)

// The statuses of a command that did not start. The last two are the shell's.
const (
	statusFailed        = 125
	statusNotExecutable = 126
	statusNotFound      = 127
)

const (
	standardStreams = 3
	// MaxDescriptor is the highest number that an Extra descriptor may have.
	MaxDescriptor = 1023
)

// forker runs fork, which makes a process with these attributes, under whatever limits are due.
type forker func(attributes *syscall.SysProcAttr, fork func() error) error

// start reads the first Order, and answers it. It reports whether the process runs.
func (p *process) start(limited forker) bool {
	order, inherited, err := p.conversation.Receive()
	defer wire.CloseAll(inherited)
	if err == nil {
		err = order.CheckStart(len(inherited))
	}
	if err == nil {
		err = p.launch(*order.Start, inherited, limited)
	}
	if err != nil {
		p.end(refusal(err))
	}
	return err == nil
}

// CheckStart refuses an Order that is not a well-formed Start with this many descriptors.
func (o Order) CheckStart(descriptors int) error {
	if o.Start == nil || len(o.Start.Inherited()) != descriptors {
		return errors.New("the order to start a process is malformed")
	}
	for _, number := range o.Start.numbers() {
		if number < standardStreams || number > MaxDescriptor {
			return fmt.Errorf("descriptor %d cannot be passed into a box", number)
		}
	}
	return nil
}

func (p *process) launch(task Task, inherited []*os.File, limited forker) error {
	if len(task.Command) == 0 {
		return errors.New("there is no command to run")
	}
	if err := prepare(task); err != nil {
		return err
	}
	attributes := &syscall.ProcAttr{Env: wire.Convert[string](task.Env), Sys: &syscall.SysProcAttr{Setpgid: true}}
	var master []int
	if task.Terminal != nil {
		fd, terminal, err := openTerminal(*task.Terminal)
		if err != nil {
			return fmt.Errorf("open a terminal: %w", err)
		}
		defer unix.Close(fd)
		master = []int{fd}
		p.terminal = terminal
		attributes.Sys.Foreground = true
		attributes.Sys.Ctty = int(terminal.Fd())
	}
	attributes.Files = p.descriptors(task, inherited)
	p.windsDown = task.WindsDown
	if task.Umask != nil {
		defer unix.Umask(unix.Umask(*task.Umask))
	}
	command := wire.Convert[string](task.Command)
	fork := func() (err error) {
		p.pid, err = execute(command, attributes)
		if err != nil {
			return notStarted(command[0], err)
		}
		return nil
	}
	err := limited(attributes.Sys, func() error { return task.Allowance.adopt(fork) })
	if err != nil {
		return err
	}
	_ = p.conversation.Send(Report{Kind: Started}, master...) // obey notices a lost peer
	return nil
}

// descriptors returns the process's table of descriptors.
func (p *process) descriptors(task Task, inherited []*os.File) []uintptr {
	const closed = ^uintptr(0)
	highest := slices.Max(append([]int{unix.Stderr}, task.numbers()...))
	table := slices.Repeat([]uintptr{closed}, highest+1)
	if p.terminal != nil {
		for stream := range standardStreams {
			table[stream] = p.terminal.Fd()
		}
		for _, number := range task.Terminal.Extra {
			table[number] = p.terminal.Fd()
		}
	}
	for i, number := range task.Inherited() {
		table[number] = inherited[i].Fd()
	}
	return table
}

func notStarted(program string, cause error) *NotStartedError {
	if !errors.Is(cause, fs.ErrNotExist) {
		return &NotStartedError{Status: statusNotExecutable, Reason: fmt.Sprintf("%s: cannot run it: %v", program, cause)}
	}
	missing := cure.With(fmt.Errorf("%s: command not found in the box", program),
		"If it, or the interpreter that it needs, lies outside the system folders and the workspace, grant its folder with --read")
	return &NotStartedError{Status: statusNotFound, Reason: cure.Explain(missing)}
}

// refusal returns the Report for a process that did not start.
func refusal(cause error) Report {
	if command, ok := errors.AsType[*NotStartedError](cause); ok {
		return Report{Kind: Exited, Status: command.Status, Error: command.Reason}
	}
	return Report{Kind: Exited, Status: statusFailed, Error: cure.Explain(cause)}
}

func prepare(task Task) error {
	for _, file := range task.Files {
		if err := os.MkdirAll(filepath.Dir(string(file.Path)), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(string(file.Path), file.Content, 0o600); err != nil {
			return err
		}
	}
	if err := unix.Chdir(string(task.Dir)); err != nil {
		return fmt.Errorf("cannot enter %s in the box: %w", task.Dir, err)
	}
	return nil
}

// execute does as execvp does, with the task's own PATH.
func execute(command []string, attributes *syscall.ProcAttr) (int, error) {
	candidates := []string{command[0]}
	if !strings.Contains(command[0], "/") {
		candidates = searchPath(command[0], attributes.Env)
	}
	failure := error(unix.ENOENT)
	for _, path := range candidates {
		pid, err := syscall.ForkExec(path, command, attributes)
		if errors.Is(err, unix.ENOEXEC) { // a script without "#!"
			pid, err = syscall.ForkExec("/bin/sh", slices.Concat([]string{"sh", path}, command[1:]), attributes)
		}
		if !errors.Is(err, unix.EACCES) {
			return pid, err
		}
		failure = err
	}
	return 0, failure
}

func searchPath(name string, env []string) []string {
	var found []string
	for _, entry := range env {
		value, ok := strings.CutPrefix(entry, "PATH=")
		if !ok {
			continue
		}
		for _, dir := range filepath.SplitList(value) {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && !info.IsDir() {
				found = append(found, path)
			}
		}
	}
	return found
}

// openTerminal makes a pseudo-terminal in the box's own /dev/pts, as the
// controlling terminal of this process's session.
func openTerminal(t Terminal) (master int, terminal *os.File, err error) {
	master, err = unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, nil, err
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return 0, nil, err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return 0, nil, err
	}
	fd, err := unix.Open(fmt.Sprint("/dev/pts/", number), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	return master, os.NewFile(uintptr(fd), "terminal"), errors.Join(
		unix.IoctlSetTermios(fd, unix.TCSETS, &t.Mode),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &t.Size),
		unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0))
}

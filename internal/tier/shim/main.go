package shim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/terminal"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier/attend"
)

// The shell's statuses for a command that did not start.
const (
	statusNotExecutable = 126
	statusNotFound      = 127
)

// Main gets the path of the shim that was run, and then the command's arguments. It ends as the command does.
func Main(args []string) error {
	table, err := readTable()
	if err != nil || len(args) == 0 {
		return reexec.ErrStartedByHand
	}
	name := filepath.Base(args[0])
	program := findProgram(name)
	if program == "" {
		fail(statusNotFound, fmt.Errorf("%s: command not found", name))
	}
	command := append([]string{program}, args[1:]...)
	tool := table.Commands.Match(name, args[1:])
	if tool == "" || slices.Contains(table.Inside, tool) {
		fail(statusNotExecutable, fmt.Errorf("%s: cannot run it: %w", program, execute(command)))
	}
	outcome, err := callTool(tool, command)
	if err != nil {
		fail(session.StatusFailed, fmt.Errorf("cannot run %s as the tool %s: %w", name, tool, err))
	}
	if outcome.LeftInput && outcome.Signal == 0 {
		fmt.Fprintf(os.Stderr, "postern: what you typed went to the tool %s, which did not read it; type it again\n", tool)
	}
	exitAs(outcome)
	return nil
}

func fail(status int, err error) {
	cure.Print(os.Stderr, err)
	os.Exit(status)
}

func readTable() (table Table, err error) {
	content, err := os.ReadFile(filepath.Join(layout.OwnDir, tableFile))
	if err != nil {
		return table, err
	}
	return table, json.Unmarshal(content, &table)
}

// findProgram returns what the name would mean on PATH if there were no shims, or "".
func findProgram(name string) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := filepath.Abs(filepath.Join(dir, name))
		if err != nil || unix.Access(path, unix.X_OK) != nil {
			continue
		}
		// A script may have linked to what `command -v` gave it.
		isShim := hostpath.Within(hostpath.Real(path), layout.OwnDir)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && !isShim {
			return path
		}
	}
	return ""
}

// execute returns only if it fails.
func execute(command []string) error {
	err := syscall.Exec(command[0], command, os.Environ())
	if errors.Is(err, unix.ENOEXEC) { // a script without "#!"
		return syscall.Exec("/bin/sh", append([]string{"sh"}, command...), os.Environ())
	}
	return err
}

func callTool(tool string, command []string) (attend.Outcome, error) {
	dir, err := unix.Getwd()
	if err != nil {
		return attend.Outcome{}, cure.With(fmt.Errorf("the current folder has been removed: %w", err), "Change to a folder that exists")
	}
	if err := openJobserver(); err != nil {
		return attend.Outcome{}, err
	}
	extra, err := extraDescriptors()
	if err != nil {
		return attend.Outcome{}, err
	}
	socket, err := connect()
	if err != nil {
		return attend.Outcome{}, cure.With(err, "Postern listens at %s. A sandbox inside the box must let the command reach that", Socket)
	}
	err = awaitBox(socket, Call{
		Tool:    tool,
		Command: wire.Convert[wire.Text](command),
		Env:     wire.Convert[wire.Text](os.Environ()),
		Dir:     wire.Text(dir),
		Places:  placesOf(command, dir),
	})
	if err != nil {
		return attend.Outcome{}, err
	}
	allowance, err := boxinit.OwnAllowance()
	if err != nil {
		return attend.Outcome{}, err
	}
	umask := unix.Umask(0)
	task := boxinit.Task{Extra: extra, Umask: &umask, Allowance: allowance}
	client := attend.Client{Signals: catchSignals(), Stderr: os.Stderr, SharesTerminal: true}
	client.Started = func(*terminal.Terminal) { letGo(extra) }
	return client.Attend(context.Background(), boxinit.Converse(socket, boxinit.TakeForKilled), task)
}

// connect waits while the listener's queue is full, which package net would not.
func connect() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: Socket}); err != nil {
		return nil, os.NewSyscallError("connect", err)
	}
	return wire.Inherit(fd)
}

func awaitBox(socket *os.File, call Call) error {
	supervisor := wire.New[Call, Answer](socket)
	// A supervisor that has hung up may have said why.
	if err := supervisor.Send(call); err != nil && !errors.Is(err, unix.EPIPE) {
		return err
	}
	for {
		answer, _, err := supervisor.Receive()
		switch {
		case err != nil:
			return errors.New("the run is ending")
		case answer.Error != "":
			message, advice, _ := strings.Cut(answer.Error, "\n")
			if advice == "" {
				return errors.New(message)
			}
			return cure.With(errors.New(message), "%s", advice)
		case answer.Ready:
			return nil
		}
		fmt.Fprintln(os.Stderr, "postern:", answer.Note)
	}
}

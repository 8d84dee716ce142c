// Package boxinit is process 1 of the box. It reports what it finds there, starts
// processes when the supervisor is content, and takes them all with it when it ends.
//
// Each process has a conversation on a socket of its own: Orders go in, and Reports
// come out. Init itself holds the conversation of the box's main process. For every
// other process it starts a leader, which is this program again, in a new session.
package boxinit

import (
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

// Role is the part that the binary plays in Main.
const Role reexec.Role = Name

// Name is the name of the binary's file in the box.
const Name = "postern-init"

// ControlFD is where init inherits its socket to the supervisor, and a leader its conversation.
const ControlFD = 3

// Request is a message to init. One field is set.
type Request struct {
	// Probe has init look at the network and connect to these addresses. It has no answer.
	Probe []netip.AddrPort `json:",omitempty"`
	// Observe asks for an Observation, which includes what Probe found.
	Observe bool `json:",omitempty"`
	// Listen is a seccomp filter for every process that init starts afterwards.
	Listen []unix.SockFilter `json:",omitempty"`
	// Open comes with the socket of a new conversation, and then with a cgroup's folder if there are caps.
	Open *Opening `json:",omitempty"`
	// Signal goes to every process of the box. After SIGTERM, the main process's end
	// no longer kills the others, so SIGKILL must follow when their time is up.
	Signal syscall.Signal `json:",omitempty"`
}

// Opening is what the supervisor decides about a process, whoever holds its conversation.
type Opening struct {
	// Main is set for the one process with whose end the box ends.
	Main bool
	// Processes caps the processes and threads of the whole box, unless it is 0.
	Processes uint64
	// SpareThreads is how many threads init makes before the task can use them up.
	SpareThreads int
}

// Order is a message about one process. One field is set, and the first Order is Start.
type Order struct {
	// Start comes with one descriptor for each of the Task's Inherited.
	Start  *Task          `json:",omitempty"`
	Signal syscall.Signal `json:",omitempty"`
	Resize *unix.Winsize  `json:",omitempty"`
}

// Task is what to run.
type Task struct {
	Command, Env []wire.Text
	Dir          wire.Text
	// Files are written first, by path. The task may change them.
	Files    []File
	Terminal *Terminal
	// Umask is init's own if it is nil.
	Umask *int `json:",omitempty"`
	// Allowance is init's own if it is nil. Init keeps it, so it is only for a box with one process to start.
	Allowance *Allowance `json:",omitempty"`
	// WindsDown is for a main process. What it leaves running gets time to end, and is named in its last Report.
	WindsDown bool `json:",omitempty"`
	// Extra are the numbers of the descriptors that it gets besides the standard streams.
	Extra []int `json:",omitempty"`
}

// Inherited returns the numbers of the descriptors that come with Start, in their
// order: each standard stream that is not on the terminal, and then the Extra ones.
func (t Task) Inherited() []int {
	var numbers []int
	for stream := range standardStreams {
		if t.Terminal == nil || !t.Terminal.Streams[stream] {
			numbers = append(numbers, stream)
		}
	}
	return append(numbers, t.Extra...)
}

// numbers returns those of all its descriptors past the standard streams.
func (t Task) numbers() []int {
	if t.Terminal == nil {
		return t.Extra
	}
	return slices.Concat(t.Extra, t.Terminal.Extra)
}

// File is a small file for the box's own, empty folders.
type File struct {
	Path    wire.Text
	Content []byte
}

// Terminal asks for a pseudo-terminal that starts as a copy of the user's.
type Terminal struct {
	// Streams says which of stdin, stdout and stderr are to be on it.
	Streams [3]bool
	// Extra are the numbers of further descriptors that are to be on it.
	Extra []int `json:",omitempty"`
	Mode  unix.Termios
	Size  unix.Winsize
}

// Kind says what a Report is.
type Kind string

// The reports on init's own socket.
const (
	// Hello comes with the box's /proc, its mount namespace and its mountinfo.
	Hello    Kind = "hello"
	Observed Kind = "observed"
	// Listening answers Listen. It comes with the filter's listener, unless Error says why there is none.
	Listening Kind = "listening"
)

// The reports of a conversation, in the order in which they come.
const (
	// Started comes with the terminal's master, if one was asked for.
	Started Kind = "started"
	Stopped Kind = "stopped"
	// ModeChanged gives the LocalModes of a terminal whose master cannot be passed, such as a guest's.
	ModeChanged Kind = "mode"
	// Exited is the last. For the main process it comes when no other is left.
	// Error is for the user: before Started, it says why the command could not be run.
	Exited Kind = "exited"
)

// Report is a message from init or from a leader. The task can take a leader over, so its reports are untrusted.
type Report struct {
	Kind        Kind
	Observation Observation `json:",omitzero"`
	// Status is as a shell gives it, and Signal is the one that ended the process, if any did.
	Status     int            `json:",omitempty"`
	Signal     syscall.Signal `json:",omitempty"`
	LocalModes uint32         `json:",omitempty"`
	Error      string         `json:",omitempty"`
	// Left names some of the programs that were ended after a process that WindsDown.
	Left []string `json:",omitempty"`
}

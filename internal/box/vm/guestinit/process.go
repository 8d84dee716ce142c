package guestinit

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	statusFailed   = 125
	statusNotFound = 127
)

// process joins a conversation with boxinit to the streams of one of the host's calls.
type process struct {
	group        []*mux.Stream
	conversation boxinit.Process
	outputs      []*output
}

// runProcess returns when the process has ended, and the host has all its output.
func (s *server) runProcess(start guest.Start, group []*mux.Stream) {
	p := &process{group: group}
	control := group[guest.ControlStream]
	started := time.Now()
	master, err := s.startProcess(p, start)
	if err != nil {
		send(control, s.refusal(err))
		for _, stream := range group {
			stream.Close()
		}
		return
	}
	defer p.conversation.Close()
	go p.passOrders(start)
	endRelay := p.relayTerminal(master)

	report, _ := p.conversation.Next() // killed turns each error into a report
	for report.Kind != boxinit.Exited {
		send(control, guest.Reply{Kind: report.Kind})
		report, _ = p.conversation.Next()
	}
	if start.Main {
		s.endOthers()
	}
	endRelay()
	for _, o := range p.outputs {
		o.flush()
	}
	if start.Main {
		unix.Sync() // what a process wrote through a mapping may not have reached the host yet
	}
	if s.disk != nil && report.Error == "" {
		report.Error = s.disk.complaint(started)
	}
	send(control, guest.Reply{Kind: boxinit.Exited, Status: report.Status, Signal: report.Signal, Error: report.Error})
}

func (s *server) startProcess(p *process, start guest.Start) (master *os.File, err error) {
	if start.Main {
		defer close(s.taskStarted)
	} else {
		<-s.taskStarted
	}
	if s.setup.Root {
		if err := prepareForRoot(&start); err != nil {
			return nil, err
		}
	}
	ends, err := p.makePipes(start)
	defer wire.CloseAll(ends)
	if err != nil {
		return nil, err
	}
	var descriptors []int
	for _, end := range ends {
		descriptors = append(descriptors, int(end.Fd()))
	}
	p.conversation, err = boxinit.Open(s.boxinit, boxinit.Opening{Main: lacksLeader(start)}, nil, killed)
	if err != nil {
		return nil, err
	}
	master, err = p.conversation.Start(start.Task, descriptors)
	if err != nil {
		p.conversation.Close()
	}
	return master, err
}

// killed is what a broken conversation means, since a process dies with its leader.
func killed(error) (boxinit.Report, error) {
	return boxinit.Report{Kind: boxinit.Exited, Status: 128 + int(unix.SIGKILL), Signal: unix.SIGKILL}, nil
}

func (s *server) refusal(cause error) guest.Reply {
	refused, ok := errors.AsType[*boxinit.NotStartedError](cause)
	if !ok {
		return guest.Reply{Kind: boxinit.Exited, Status: statusFailed, Error: cause.Error()}
	}
	if s.setup.Root && refused.Status == statusNotFound {
		cause = cure.With(cause, "The guest has your machine's programs, so install it there, or have the task install it first")
	}
	return guest.Reply{Kind: boxinit.Exited, Status: refused.Status, Error: cure.Explain(cause)}
}

// makePipes joins a pipe to each standard stream that is not on the terminal, and returns the process's ends.
func (p *process) makePipes(start guest.Start) ([]*os.File, error) {
	var ends []*os.File
	piped := make(map[int]bool)
	for _, number := range start.Task.Inherited() {
		if number == unix.Stderr && start.OneOutput {
			ends = append(ends, ends[len(ends)-1])
			continue
		}
		reader, writer, err := os.Pipe()
		if err != nil {
			return ends, err
		}
		piped[number] = true
		stream := p.group[guest.StdinStream+number]
		if number == unix.Stdin {
			ends = append(ends, reader)
			go relayInput(writer, stream)
		} else {
			ends = append(ends, writer)
			p.outputs = append(p.outputs, relayOutput(stream, reader))
		}
	}
	for number, stream := range p.group[guest.StdinStream:] {
		if !piped[number] {
			stream.Close()
		}
	}
	return ends, nil
}

// relayInput closes the file when the host has no more, which hangs a terminal up.
func relayInput(file *os.File, stream *mux.Stream) {
	_, _ = io.Copy(struct{ io.Writer }{file}, stream) // an error means that nobody reads
	file.Close()
	stream.Close()
}

func (p *process) passOrders(start guest.Start) {
	for {
		order, err := guest.Receive[boxinit.Order](p.group[guest.ControlStream], guest.MaxCall)
		switch {
		case err != nil:
			return
		case order.Resize != nil:
			p.conversation.Resize(*order.Resize)
		case order.Signal == unix.SIGTSTP && lacksLeader(start):
			p.conversation.Signal(unix.SIGSTOP)
		default:
			p.conversation.Signal(order.Signal)
		}
	}
}

// relayTerminal takes over the master, which may be nil. The function that it returns ends the reports on its modes.
func (p *process) relayTerminal(master *os.File) (endReports func()) {
	stream := p.group[guest.TerminalStream]
	if master == nil {
		stream.Close()
		return func() {}
	}
	go relayInput(master, stream)
	p.outputs = append(p.outputs, relayOutput(stream, master))
	end := make(chan struct{})
	go p.reportModes(master, end)
	return func() { end <- struct{}{} }
}

// reportModes polls, since the kernel tells a master of no change to its terminal's modes.
func (p *process) reportModes(master *os.File, end <-chan struct{}) {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	var reported uint32
	for {
		select {
		case <-end:
			return
		case <-ticker.C:
		}
		current := reported
		control(master, func(fd int) {
			if mode, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
				current = mode.Lflag
			}
		})
		if current != reported {
			reported = current
			send(p.group[guest.ControlStream], guest.Reply{Kind: boxinit.ModeChanged, LocalModes: current})
		}
	}
}

// control does nothing if the file is closed.
func control(file *os.File, call func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { call(int(fd)) })
	}
}

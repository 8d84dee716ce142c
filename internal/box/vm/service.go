package vm

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/sys/wire"
)

const exitedCleanly = "exited with status 0"

// service is QEMU or the file server: the one process of its box.
type service struct {
	box    *box.Box
	output *transcript
	// ended is closed when no process of the box is left. Then ending says how.
	ended  chan struct{}
	ending string
}

// startService gives the process these files, from descriptor 3 on. They stay the caller's.
func startService(in *box.Box, command []string, stdin *os.File, extra ...*os.File) (*service, error) {
	output, stderr, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	s := &service{box: in, output: transcribe(output), ended: make(chan struct{})}
	task := boxinit.Task{Command: wire.Convert[wire.Text](command), Dir: "/"}
	for i := range extra {
		task.Extra = append(task.Extra, unix.Stderr+1+i)
	}
	process, err := in.MainProcess()
	if err != nil {
		return nil, err
	}
	if _, err := process.Start(task, descriptors(append([]*os.File{stdin, stderr, stderr}, extra...))); err != nil {
		process.Close()
		// It must not pass for the task's own failure to start.
		return nil, fmt.Errorf("start %s: %s", command[0], err.Error())
	}
	go s.follow(process)
	return s, nil
}

func (s *service) follow(process boxinit.Process) {
	defer close(s.ended)
	defer process.Close()
	for {
		report, err := process.Next()
		switch {
		case err != nil:
			s.ending = "was lost with its box"
		case report.Kind != boxinit.Exited:
			continue
		case report.Signal != 0:
			s.ending = "was killed by " + unix.SignalName(report.Signal)
		default:
			s.ending = fmt.Sprint("exited with status ", report.Status)
		}
		return
	}
}

// kill returns when the process is gone. It does nothing for a service that never started.
func (s *service) kill() {
	if s != nil {
		s.box.Signal(unix.SIGKILL)
		<-s.ended
	}
}

// lastWords says how the service ended. It must have.
func (s *service) lastWords() string {
	if said := s.output.summary(); said != "" {
		return s.ending + ": " + said
	}
	return s.ending
}

package box

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

// A box that serves its files to a guest must show no /proc and no /dev, through
// which the guest's root could reach the server's memory. Init needs both to
// observe the box, so the helper covers them afterwards, when it is asked to.

// coverMessage is both the request and its answer.
type coverMessage struct {
	Error string `json:",omitempty"`
}

type coverConn = wire.Conn[coverMessage, coverMessage]

// newCoverSocket returns the helper's end of the socket for CoverKernelFiles.
func (b *Box) newCoverSocket() (*os.File, error) {
	ours, theirs, err := localsocket.Pair()
	if err != nil {
		return nil, err
	}
	b.cover = wire.New[coverMessage, coverMessage](ours)
	return theirs, nil
}

// CoverKernelFiles leaves /proc and /dev empty. It is for a box that was built ForGuest, after Observe.
func (b *Box) CoverKernelFiles() error {
	defer b.cover.Close()
	if err := b.cover.Send(coverMessage{}); err != nil {
		return b.explain(err)
	}
	answer, _, err := b.cover.Receive()
	if err != nil {
		return b.explain(err)
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	return nil
}

// coverOnRequest is the helper's side.
func coverOnRequest(socket, namespace *os.File) {
	supervisor := wire.New[coverMessage, coverMessage](socket)
	defer supervisor.Close()
	if _, _, err := supervisor.Receive(); err != nil {
		return
	}
	var answer coverMessage
	if err := coverKernelFiles(namespace); err != nil {
		answer.Error = err.Error()
	}
	_ = supervisor.Send(answer) // The supervisor's end is noticed elsewhere.
}

func coverKernelFiles(namespace *os.File) error {
	if err := enterMounts(namespace); err != nil {
		return fmt.Errorf("enter the box's mounts: %w", err)
	}
	for _, path := range []string{"/proc", "/dev"} {
		if err := unix.Mount("tmpfs", path, "tmpfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
			return fmt.Errorf("cover %s: %w", path, err)
		}
	}
	return nil
}

package box

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/gateway/netns"
	filetree "github.com/postern/postern/internal/sys/tree"
	"github.com/postern/postern/internal/sys/wire"
)

// A box lends its mounts and its localhost to the boxes of its tools. Only the helper
// may copy those mounts or change that network, so it does so on request.

// lendRequest has one field set.
type lendRequest struct {
	// Mounts comes with the box's mount namespace, and asks for a detached copy of all in it.
	Mounts bool
	// Localhost asks for the sockets of netns.ShareLocalhost.
	Localhost bool
}

type lendReply struct {
	Error string
}

// OpenRoot opens the box's root folder. The task controls what is below it.
func (b *Box) OpenRoot() (*filetree.Tree, error) {
	return filetree.Open(fmt.Sprintf("/proc/self/fd/%d/1/root", b.Proc.Fd()))
}

// OpenInProc opens a file of the box's /proc.
func (b *Box) OpenInProc(name string) (*os.File, error) {
	fd, err := unix.Openat(int(b.Proc.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /proc/%s of the box: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// LendMounts returns a copy of the box's mounts as they stand, for one other box's Config.Lender.
func (b *Box) LendMounts() (*os.File, error) {
	namespace, err := b.OpenInProc("1/ns/mnt")
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	files, err := b.borrow(lendRequest{Mounts: true}, int(namespace.Fd()))
	if err != nil {
		return nil, fmt.Errorf("copy the mounts of the box: %w", err)
	}
	return files[0], nil
}

// LendLocalhost makes each new connection to the box's localhost wait for the result, until that is closed.
func (b *Box) LendLocalhost() (*netns.Localhost, error) {
	files, err := b.borrow(lendRequest{Localhost: true})
	if err != nil {
		return nil, err
	}
	return b.Network.AdoptLocalhost(files), nil
}

func (b *Box) borrow(request lendRequest, fds ...int) ([]*os.File, error) {
	b.lendMu.Lock()
	defer b.lendMu.Unlock()
	conn := wire.New[lendRequest, lendReply](b.helper.lending)
	if err := conn.Send(request, fds...); err != nil {
		return nil, err
	}
	reply, files, err := conn.Receive()
	if reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	return files, err
}

// serveLending is the helper's side. It returns when the supervisor has gone.
func serveLending() {
	socket, err := wire.Inherit(lendingFD)
	if err != nil {
		return // the helper's other sockets fail too
	}
	supervisor := wire.New[lendReply, lendRequest](socket)
	for {
		request, files, err := supervisor.Receive()
		if err != nil {
			return
		}
		var reply lendReply
		lent, err := lend(request, files)
		wire.CloseAll(files)
		if err != nil {
			reply.Error = err.Error()
		}
		_ = supervisor.Send(reply, lent...) // the next Receive fails too
		for _, fd := range lent {
			unix.Close(fd)
		}
	}
}

func lend(request lendRequest, files []*os.File) ([]int, error) {
	if request.Localhost {
		return netns.ShareLocalhost()
	}
	if err := enterMounts(files[0]); err != nil {
		return nil, err
	}
	root, err := cloneTree(unix.AT_FDCWD, "/", 0)
	if err != nil {
		return nil, err
	}
	return []int{root}, nil
}

package keeper

import (
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// podSocket is where a pod's keeper listens, in the link folder.
const podSocket = "keeper.sock"

// listenForGateway makes a socket that any user can connect to, in place of the last keeper's.
//
// The pod can change what is in dir, so chmod could be led to another file. The socket
// gets its mode from a umask instead, on a thread that has its own. That thread also
// enters dir, whose path may be too long for a socket's address.
func listenForGateway(dir string) (*net.UnixListener, error) {
	var listener *net.UnixListener
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // It stays locked, so that Go retires it.
		var err error
		listener, err = listenFromThread(dir)
		done <- err
	}()
	err := <-done
	return listener, err
}

func listenFromThread(dir string) (*net.UnixListener, error) {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return nil, os.NewSyscallError("unshare", err)
	}
	unix.Umask(0o111)
	if err := os.Chdir(dir); err != nil {
		return nil, err
	}
	defer os.Chdir("/") //nolint:errcheck // The main thread is not retired, and should not keep the folder's mount busy.
	if err := ignoreAbsent(os.Remove(podSocket)); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: podSocket})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // The name is relative.
	return listener, nil
}

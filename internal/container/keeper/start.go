package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/container"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

// Role is the part that the binary plays in Main.
const Role reexec.Role = "postern-keeper"

// What a keeper inherits.
const (
	listenerFD = 3 + iota
	networkFD
)

// Borrow closes the network of a container's process, unless it is closed already, and borrows it.
func Borrow(p *container.Process, ports Ports) (lease *Lease, err error) {
	err = withKeeper(p, func(socket *net.UnixConn) error {
		lease, err = borrow(socket, ports, int(p.Handle.Fd()))
		return err
	})
	return lease, err
}

// Detach gives a container its network back, after ending any Lease.
func Detach(p *container.Process) error { return order(p, request{Verb: verbDetach}) }

// Drop deletes the links with these addresses, so that Detach does not give them back.
func Drop(p *container.Process, addrs []netip.Addr) error {
	return order(p, request{Verb: verbDrop, Addrs: addrs})
}

func order(p *container.Process, req request) error {
	return withKeeper(p, func(socket *net.UnixConn) error {
		defer socket.Close()
		_, _, err := ask(wire.New[request, Report](socket), req)
		return err
	})
}

// withKeeper hands use a connection to the namespace's keeper, which it starts
// if need be. It tries again if it meets one that is just ending.
func withKeeper(p *container.Process, use func(*net.UnixConn) error) (err error) {
	var namespace unix.Stat_t
	if err := unix.Fstat(int(p.Network.Fd()), &namespace); err != nil {
		return err
	}
	// The keeper holds the namespace open, so no other gets this number meanwhile.
	address := &net.UnixAddr{Net: "unix", Name: "@postern/keeper/" + strconv.FormatUint(namespace.Ino, 10)}
	for range 3 {
		if err := start(address, p.Network); err != nil {
			return fmt.Errorf("cannot start a keeper: %w", err)
		}
		var socket *net.UnixConn
		socket, err = net.DialUnix("unix", nil, address)
		if err != nil {
			continue
		}
		if err := checkPeer(socket); err != nil {
			socket.Close()
			return err
		}
		err = use(socket)
		if !errors.Is(err, errGone) {
			return err
		}
	}
	return err
}

// start does nothing if a keeper has the address already.
func start(address *net.UnixAddr, network *os.File) error {
	listener, err := net.ListenUnix("unix", address)
	if errors.Is(err, unix.EADDRINUSE) {
		return nil
	}
	if err != nil {
		return err
	}
	defer listener.Close()
	inherited, err := listener.File()
	if err != nil {
		return err
	}
	defer inherited.Close()
	cmd := reexec.Command(context.Background(), Role.Arg())
	cmd.ExtraFiles = []*os.File{inherited, network}
	cmd.SysProcAttr.Setsid = true
	if os.Geteuid() == 0 {
		return launch(cmd)
	}
	return launchAsEngineUser(cmd, network)
}

// launchAsEngineUser starts the keeper of a rootless container, in its engine's user namespace.
func launchAsEngineUser(cmd *exec.Cmd, network *os.File) error {
	user, err := engineUser(network)
	if err != nil {
		return err
	}
	defer user.Close()
	nsenter, err := findNsenter()
	if err != nil {
		return err
	}
	program, err := reexec.InUserNamespace(cmd, nsenter, user)
	if err != nil {
		return err
	}
	defer program.Close()
	return launch(cmd)
}

// launch returns when the keeper has closed its stderr, with what it wrote there.
func launch(cmd *exec.Cmd) error {
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	complaint, err := io.ReadAll(stderr)
	go func() { _ = cmd.Wait() }()
	if len(complaint) > 0 {
		return errors.New(string(bytes.TrimSpace(complaint)))
	}
	return err
}

// findNsenter ignores PATH, which may lead through folders that the container can write to.
func findNsenter() (string, error) {
	for _, dir := range []string{"/usr/bin", "/bin", "/run/current-system/sw/bin"} {
		if path, err := exec.LookPath(dir + "/nsenter"); err == nil {
			return path, nil
		}
	}
	return "", cure.With(errors.New("a rootless container is entered with nsenter, which is not installed"),
		"Install util-linux")
}

// engineUser opens the outermost user namespace above network that is not the
// caller's own. That is the one in which a rootless engine's user is root.
func engineUser(network *os.File) (*os.File, error) {
	own, err := os.Stat("/proc/self/ns/user")
	if err != nil {
		return nil, err
	}
	var outermost *os.File
	for from, relation := network, uint(unix.NS_GET_USERNS); ; from, relation = outermost, unix.NS_GET_PARENT {
		fd, err := unix.IoctlRetInt(int(from.Fd()), relation)
		if err != nil {
			outermost.Close()
			return nil, fmt.Errorf("find the container's user namespace: %w", err)
		}
		next := os.NewFile(uintptr(fd), "user namespace")
		if info, err := next.Stat(); err == nil && os.SameFile(info, own) {
			next.Close()
			break
		}
		outermost.Close()
		outermost = next
	}
	if outermost == nil {
		return nil, cure.With(errors.New("the container's network belongs to root"),
			"Run Postern as root, or use `postern sidecar`")
	}
	return outermost, nil
}

package netns

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// duplicate returns a descriptor that Go does not poll, so the socket's traffic does not wake this process.
func duplicate(socket syscall.Conn) (int, error) {
	fd := -1
	raw, err := socket.SyscallConn()
	if err != nil {
		return fd, err
	}
	controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}

func duplicateAll(files []*os.File) ([]int, error) {
	var fds []int
	for _, file := range files {
		fd, err := duplicate(file)
		if err != nil {
			closeAll(fds)
			return nil, err
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// bindAndListen takes an address even if connections to an earlier listener linger there.
func bindAndListen(fd int, addr netip.AddrPort) error {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return os.NewSyscallError("setsockopt", err)
	}
	if err := unix.Bind(fd, sockaddr(addr)); err != nil {
		return os.NewSyscallError("bind", err)
	}
	return os.NewSyscallError("listen", unix.Listen(fd, unix.SOMAXCONN))
}

func boundPort(fd int) (uint16, error) {
	bound, err := unix.Getsockname(fd)
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		return uint16(bound.Port), nil
	case *unix.SockaddrInet6:
		return uint16(bound.Port), nil
	}
	return 0, errors.Join(errors.New("cannot read a listener's port"), err)
}

// listenOn takes over a new TCP socket.
func listenOn(socket *os.File, addr netip.AddrPort) (*net.TCPListener, error) {
	if err := bindAndListen(int(socket.Fd()), addr); err != nil {
		socket.Close()
		return nil, err
	}
	return adoptListener(socket)
}

// adoptListener closes file.
func adoptListener(file *os.File) (*net.TCPListener, error) {
	defer file.Close()
	listener, err := net.FileListener(file)
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return nil, errors.Join(errors.New("the namespace's holder sent no TCP listener"), err)
	}
	return tcp, nil
}

// adoptUDP leaves file open.
func adoptUDP(file *os.File) (*net.UDPConn, error) {
	conn, err := net.FilePacketConn(file)
	udp, ok := conn.(*net.UDPConn)
	if !ok {
		return nil, errors.Join(errors.New("the namespace's holder sent no UDP socket"), err)
	}
	return udp, nil
}

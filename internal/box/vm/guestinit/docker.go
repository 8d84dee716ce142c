package guestinit

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	dockerSocket = "/run/docker.sock"
	dockerLog    = "/var/log/docker.log"
	// startDockerd hands dockerd its socket as systemd would. The shell knows the pid that dockerd will have.
	startDockerd = `PATH=` + runcDir + `:$PATH:/usr/local/sbin:/usr/sbin:/sbin LISTEN_PID=$$ LISTEN_FDS=1 exec dockerd --host fd://`
)

// offerDocker starts dockerd, with the task's environment, when a program first connects to its socket.
// The daemon takes long to start, and the task may have to install it first.
func offerDocker(env []string) error {
	if err := installRunc(env); err != nil {
		return fmt.Errorf("hand the run's certificates to containers: %w", err)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: dockerSocket})
	if err != nil {
		return err
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)
	socket, err := listener.File()
	if err != nil {
		return err
	}
	go func() {
		for {
			awaitReadable(int(socket.Fd()))
			_ = runDockerd(socket, env) // the client that is turned away next shows the failure
			turnAway(socket)
		}
	}()
	return nil
}

func awaitReadable(fd int) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// runDockerd returns when the daemon has ended. It waits on a descriptor, since boxinit reaps every process.
func runDockerd(socket *os.File, env []string) error {
	log, err := os.OpenFile(dockerLog, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	var pidfd int
	_, err = syscall.ForkExec("/bin/sh", []string{"sh", "-c", startDockerd}, &syscall.ProcAttr{
		Dir:   "/",
		Env:   env,
		Files: []uintptr{log.Fd(), log.Fd(), log.Fd(), socket.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, PidFD: &pidfd},
	})
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	awaitReadable(pidfd)
	return nil
}

// turnAway answers the clients that are waiting for a daemon which has not come up.
func turnAway(socket *os.File) {
	const answer = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n" +
		"dockerd is not installed or did not start; see " + dockerLog + "\n"
	listener := int(socket.Fd())
	_ = unix.SetNonblock(listener, true) // it cannot fail on an open socket
	for {
		client, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			return
		}
		_, _ = unix.Read(client, make([]byte, 64<<10)) // closing with the request unread would reset the connection
		_, _ = unix.Write(client, []byte(answer))
		unix.Close(client)
	}
}

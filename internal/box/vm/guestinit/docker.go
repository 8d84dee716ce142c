package guestinit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	dockerSocket = "/run/docker.sock"
	dockerLog    = "/var/log/docker.log"
)

// startDockerd hands dockerd its socket as systemd would. The shell knows the pid that dockerd will have.
// It starts containerd alongside, since dockerd waits a minute for that, and only 15 seconds for one of its own.
const startDockerd = `PATH=` + runcDir + `:$PATH
if ! command -v dockerd >/dev/null || ! command -v containerd >/dev/null; then
	echo "Docker is not installed. Install it on your machine, or have the task run: apt-get update && apt-get install docker.io"
	exit
fi
socket=/run/containerd/containerd.sock
if [ ! -S $socket ]; then
	printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/run/containerd.toml
	containerd --config /run/containerd.toml >>/var/log/containerd.log 2>&1 3>&- &
fi
LISTEN_PID=$$ LISTEN_FDS=1 exec dockerd --host fd:// --containerd $socket`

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
			failure := runDockerd(socket, env)
			turnAway(socket, whyDockerdEnded(failure))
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
func turnAway(socket *os.File, reason string) {
	listener := int(socket.Fd())
	_ = unix.SetNonblock(listener, true) // it cannot fail on an open socket
	for {
		client, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			return
		}
		go refuseClient(os.NewFile(uintptr(client), "client"), reason)
	}
}

// refuseClient takes the whole request first, or the client would report its failed write and not the reason.
func refuseClient(client io.ReadWriteCloser, reason string) {
	defer client.Close()
	request, err := http.ReadRequest(bufio.NewReader(client))
	if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, request.Body) // the answer is the same
	answer := http.Response{
		Request: request, StatusCode: http.StatusServiceUnavailable, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		ContentLength: int64(len(reason)), Body: io.NopCloser(strings.NewReader(reason)),
	}
	_ = answer.Write(client) // the client may have gone
}

// whyDockerdEnded takes the reason from the last line of the log, unless runDockerd has failed.
func whyDockerdEnded(failure error) string {
	if failure != nil {
		return "dockerd could not be started: " + failure.Error()
	}
	log, _ := os.ReadFile(dockerLog) // without it there is no more to say
	text := strings.TrimSpace(string(log))
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return fmt.Sprintf("dockerd is not running, and %s ends with: %s", dockerLog, lastLine)
}

package wire

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// writeWithFiles sends copies of the descriptors, with as much of data as the socket takes at once.
func writeWithFiles(socket Socket, data []byte, fds []int) (int, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	var sent int
	err = whenReady(raw.Write, func(fd int) (err error) {
		sent, err = unix.SendmsgN(fd, data, rights, nil, unix.MSG_NOSIGNAL)
		return err
	})
	return sent, err
}

// readWithFiles reads at least one byte, and the files that came with it. No
// program that this process starts inherits them.
func readWithFiles(socket Socket, buffer []byte) (int, []*os.File, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	const fdSize = 4
	rights := make([]byte, unix.CmsgSpace(fdSize*MaxFiles))
	var received, rightsLength, flags int
	err = whenReady(raw.Read, func(fd int) (err error) {
		received, rightsLength, flags, _, err = unix.Recvmsg(fd, buffer, rights, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil {
		return 0, nil, err
	}
	if received == 0 {
		return 0, nil, io.EOF
	}
	files := parseRights(rights[:rightsLength])
	if flags&unix.MSG_CTRUNC != 0 {
		CloseAll(files)
		return 0, nil, errors.New("too many open files to receive more")
	}
	return received, files, nil
}

// whenReady repeats a non-blocking system call until it is done. poll is the
// Read or Write method of the socket's syscall.RawConn.
func whenReady(poll func(func(fd uintptr) (done bool)) error, call func(fd int) error) error {
	var callErr error
	pollErr := poll(func(fd uintptr) bool {
		callErr = call(int(fd))
		for errors.Is(callErr, syscall.EINTR) {
			callErr = call(int(fd))
		}
		return !errors.Is(callErr, syscall.EAGAIN)
	})
	return cmp.Or(pollErr, os.NewSyscallError("control socket", callErr))
}

// parseRights ignores errors, since the kernel wrote the control messages.
func parseRights(rights []byte) []*os.File {
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(rights)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

// CloseAll closes each file.
func CloseAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

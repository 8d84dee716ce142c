package guest

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/vm/mux"
)

// standardFiles are the host's ends of a process's standard streams. One that is on the terminal is nil.
type standardFiles [3]*os.File

// duplicate copies each descriptor to the place of its stream's number.
func duplicate(streams, descriptors []int) (standardFiles, error) {
	var files standardFiles
	for i, stream := range streams {
		const aboveStandardStreams = 3
		fd, err := unix.FcntlInt(uintptr(descriptors[i]), unix.F_DUPFD_CLOEXEC, aboveStandardStreams)
		if err != nil {
			files.close()
			return standardFiles{}, os.NewSyscallError("fcntl", err)
		}
		files[stream] = os.NewFile(uintptr(fd), [...]string{"stdin", "stdout", "stderr"}[stream])
	}
	return files, nil
}

func (f standardFiles) close() {
	for _, file := range f {
		file.Close()
	}
}

func (f standardFiles) haveOneOutput() bool {
	stdout, _ := f[unix.Stdout].Stat() // without both, they are not the same
	stderr, _ := f[unix.Stderr].Stat()
	return stdout != nil && stderr != nil && os.SameFile(stdout, stderr)
}

// relayStreams takes over the files and their streams.
func (p *process) relayStreams(files standardFiles, streams []*mux.Stream) {
	for number, file := range files {
		switch {
		case file == nil:
			streams[number].Close()
		case number == unix.Stdin:
			go p.relayInput(streams[number], file)
		default:
			go p.relayOutput(file, streams[number])
		}
	}
}

// relayOutput closes the stream if the file takes no more, so the process gets SIGPIPE as it would in a box.
func (p *process) relayOutput(file *os.File, stream *mux.Stream) {
	defer stream.Close()
	defer file.Close()
	_, err := io.Copy(struct{ io.Writer }{file}, stream)
	_, isFilesFault := errors.AsType[*os.PathError](err)
	if isFilesFault && !errors.Is(err, unix.EPIPE) {
		p.lostOutput.Store(&err)
	}
}

// relayInput reads only when the file has something, so that no read is left waiting after the process's end.
func (p *process) relayInput(stream *mux.Stream, file *os.File) {
	defer stream.Close()
	defer file.Close()
	buffer := make([]byte, 32<<10)
	for p.awaitInput(file) {
		n, err := file.Read(buffer)
		if err == nil {
			_, err = stream.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// awaitInput returns false if the process is over first.
func (p *process) awaitInput(file *os.File) bool {
	const milliseconds = 200
	raw, err := file.SyscallConn()
	for ready := 0; err == nil; {
		select {
		case <-p.over:
			return false
		default:
		}
		if ready > 0 {
			return true
		}
		err = raw.Control(func(fd uintptr) {
			ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds) // a signal only repeats it
		})
	}
	return false
}

// relayTerminal returns a socket that stands in for the master of the guest's terminal. Closing it hangs that up.
func relayTerminal(stream *mux.Stream) (*os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		stream.Close()
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours := os.NewFile(uintptr(fds[0]), "terminal")
	go func() {
		_, _ = io.Copy(stream, struct{ io.Reader }{ours}) // whatever ends it, the terminal is gone
		stream.Close()
	}()
	go func() {
		_, _ = io.Copy(struct{ io.Writer }{ours}, stream)
		ours.Close()
	}()
	return os.NewFile(uintptr(fds[1]), "terminal"), nil
}

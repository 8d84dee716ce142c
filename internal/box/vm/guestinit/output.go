package guestinit

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/vm/mux"
)

// output copies what a process writes to the host. It goes on after flush, for the process's children.
type output struct {
	file    *os.File
	stream  *mux.Stream
	flushed chan struct{}
}

// relayOutput takes over a pipe or a master. It closes that if the host takes no more, so the process gets SIGPIPE.
func relayOutput(stream *mux.Stream, file *os.File) *output {
	o := &output{file: file, stream: stream, flushed: make(chan struct{})}
	go func() {
		defer stream.Close()
		defer file.Close()
		if !errors.Is(o.copy(), os.ErrDeadlineExceeded) {
			o.confirm()
			return
		}
		_ = file.SetReadDeadline(time.Time{}) // fails only if the file is closed
		o.drain()
		o.confirm()
		_ = o.copy() // however it ends, there is no more
	}()
	return o
}

func (o *output) copy() error {
	_, err := io.Copy(o.stream, struct{ io.Reader }{o.file})
	return err
}

// drain copies what the file holds now. That is bounded, since a child may go on writing.
func (o *output) drain() {
	const largestPipe = 1 << 20
	buffer := make([]byte, 32<<10)
	for drained := 0; drained < largestPipe; {
		n := 0
		control(o.file, func(fd int) { n, _ = unix.Read(fd, buffer) })
		if n <= 0 {
			return
		}
		if _, err := o.stream.Write(buffer[:n]); err != nil {
			return
		}
		drained += n
	}
}

func (o *output) confirm() {
	_ = o.stream.Flush() // it fails if the host has closed the stream, and then nothing is owed
	close(o.flushed)
}

// flush returns when the host has written out all that the file has had so far.
func (o *output) flush() {
	_ = o.file.SetReadDeadline(time.Now()) // fails only if the file is closed
	<-o.flushed
}

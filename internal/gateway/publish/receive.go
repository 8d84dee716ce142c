package publish

import (
	"cmp"
	"errors"
	"sync"
	"syscall"
)

type buffer [maxDatagram]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// receive reads once, and calls use with the data, which is empty at the end
// of a stream. It has no buffer while it waits, so an idle peer costs little.
func receive(socket syscall.Conn, use func([]byte) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var data *buffer
	var size int
	waitErr := raw.Read(func(fd uintptr) (done bool) {
		data = buffers.Get().(*buffer)
		size, err = syscall.Read(int(fd), data[:])
		if err != nil {
			buffers.Put(data)
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	if err := cmp.Or(waitErr, err); err != nil {
		return err
	}
	defer buffers.Put(data)
	return use(data[:size])
}

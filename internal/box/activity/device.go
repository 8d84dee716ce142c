package activity

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/apart"
)

const maxTransfer = 64 << 10

// serveDevice takes over a FUSE device, and has answer called for one request at a time until the file system is gone.
// answer returns the size of its reply. The device is kept apart, since any thread may look into the box's home.
func serveDevice(device *os.File, answer func(request, reply []byte) int) error {
	const headers = 4096
	request := make([]byte, maxTransfer+headers)
	reply := make([]byte, maxTransfer+headers)
	requestSizes := make(chan int)
	replySizes := make(chan int)
	fd := int(device.Fd())
	err := apart.Start(func() {
		defer close(requestSizes)
		for {
			size, err := unix.Read(fd, request)
			if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) {
				continue
			}
			if err != nil {
				return
			}
			requestSizes <- size
			size = <-replySizes
			if size > 0 {
				_, _ = unix.Write(fd, reply[:size]) // it fails if the process that asked is gone
			}
		}
	}, fd)
	device.Close()
	if err != nil {
		return err
	}
	for size := range requestSizes {
		replySizes <- answer(request[:size], reply)
	}
	return nil
}

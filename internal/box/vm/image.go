package vm

import (
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// copyForQEMU returns a copy in memory of the kernel's image. Even a read-only descriptor can be opened
// again for writing through /proc, so with the image itself, an escaped guest could choose the next run's kernel.
func copyForQEMU(image *os.File) (*os.File, error) {
	fd, err := unix.MemfdCreate("kernel", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	copied := os.NewFile(uintptr(fd), "kernel")
	if _, err := io.Copy(copied, io.NewSectionReader(image, 0, math.MaxInt64)); err != nil {
		copied.Close()
		return nil, fmt.Errorf("copy the guest's kernel: %w", err)
	}
	return copied, nil
}

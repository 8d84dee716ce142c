package boxinit

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// A process gets its limits from its parent, and Go runs nothing between a fork
// and an exec. So init takes the task's limits on while it starts the task.

// oomScore is init's own oom_score_adj.
type oomScore struct {
	file     *os.File
	original []byte
}

// openOOMScore must be called while init is dumpable, since the file is root's afterwards.
func openOOMScore() (oomScore, error) {
	file, err := os.OpenFile("/proc/self/oom_score_adj", os.O_RDWR, 0)
	if err != nil {
		return oomScore{}, err
	}
	original, err := io.ReadAll(file)
	return oomScore{file: file, original: original}, err
}

// imposeLimits makes a new child the first that the kernel kills for memory, and
// caps its processes. The function that it returns frees init of both again.
func imposeLimits(score oomScore, processes uint64) (lift func() error, err error) {
	const killFirst = "1000"
	if _, err := score.file.WriteAt([]byte(killFirst), 0); err != nil {
		return nil, fmt.Errorf("raise the task's OOM score: %w", err)
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return nil, os.NewSyscallError("getrlimit", err)
	}
	if processes == 0 {
		processes = min(limit.Cur, math.MaxUint32)
	}
	// The kernel counts the processes of the box's user namespace, which holds only init and the task.
	const initsSpare = 8
	limit.Max = min(limit.Max, processes+initsSpare)
	limit.Cur = min(limit.Max, processes)
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return nil, fmt.Errorf("limit the task's processes: %w", err)
	}
	return func() error {
		limit.Cur = limit.Max
		_, err := score.file.WriteAt(score.original, 0)
		return errors.Join(err, unix.Setrlimit(unix.RLIMIT_NPROC, &limit))
	}, nil
}

package diskuse

import (
	"context"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/wire"
)

// A measurement walks the folders, which may take long. A look at the disk's free space
// takes no time, so the Meter does that often, and measures when the cap may have been passed.
const (
	lookInterval = 50 * time.Millisecond
	// It also measures after this long, or after twenty times as long as the last measurement took.
	measureInterval = 5 * time.Second
	idleShare       = 20
)

// Meter follows how much some folders grow.
type Meter struct {
	folders  []*os.File
	baseline int64
}

// NewMeter takes what the folders hold now as nothing. It must be closed.
func NewMeter(dirs ...string) (m *Meter, err error) {
	m = new(Meter)
	for _, dir := range dirs {
		folder, err := os.Open(dir)
		if err != nil {
			m.Close()
			return nil, err
		}
		m.folders = append(m.folders, folder)
	}
	m.baseline, err = measure(context.Background(), m.folders)
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close lets go of the folders.
func (m *Meter) Close() { wire.CloseAll(m.folders) }

// Others opens the folder and the /proc of each further box that exists now. The Meter closes them.
type Others func() (folders, procs []*os.File)

// Exceeds waits until the folders have grown by more than limit, and returns by how much they have. It counts
// the nameless files of the processes in proc too, and all of the others. When ctx ends, it returns that context's error.
func (m *Meter) Exceeds(ctx context.Context, limit int64, proc *os.File, others Others) (int64, error) {
	for {
		free := m.freeBytes()
		began := time.Now()
		grown, err := m.growth(ctx, proc, others)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if err != nil {
			return 0, err
		}
		if grown > limit {
			return grown, nil
		}
		m.awaitDrop(ctx, free-(limit-grown), time.Since(began))
	}
}

func (m *Meter) growth(ctx context.Context, proc *os.File, others Others) (int64, error) {
	folders, procs := others()
	defer wire.CloseAll(slices.Concat(folders, procs))
	size, err := measure(ctx, slices.Concat(m.folders, folders))
	if err != nil {
		return size - m.baseline, err
	}
	unnamed, err := nameless(append(procs, proc))
	return size - m.baseline + unnamed, err
}

// awaitDrop waits until less than floor is free, or a measurement is due anyway. It
// always rests for as long as the last one took, so that a task cannot keep it busy.
func (m *Meter) awaitDrop(ctx context.Context, floor int64, took time.Duration) {
	due := time.After(max(measureInterval, idleShare*took))
	for rest := max(lookInterval, took); ; rest = lookInterval {
		select {
		case <-ctx.Done():
			return
		case <-due:
			return
		case <-time.After(rest):
		}
		if m.freeBytes() < floor {
			return
		}
	}
}

// freeBytes counts a disk once for each folder on it, which only brings a measurement forward.
func (m *Meter) freeBytes() int64 {
	var free int64
	for _, folder := range m.folders {
		var disk unix.Statfs_t
		if unix.Fstatfs(int(folder.Fd()), &disk) == nil {
			free += int64(disk.Bfree) * disk.Bsize
		}
	}
	return free
}

package record

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// State says where a run stands.
type State string

// The states.
const (
	Running     State = "running"
	Finished    State = "finished"
	Interrupted State = "interrupted" // Postern died before it could finish the record
)

// Record is a record folder as it stood when it was opened.
type Record struct {
	Dir   string `json:"dir"`
	State State  `json:"state"`
	Run
}

// Open reads a record and works out its state.
func Open(dir string) (Record, error) {
	// Liveness comes first: a writer finishes run.json before it lets go.
	live := IsLive(dir)
	run, err := ReadRun(dir)
	if err != nil {
		return Record{}, err
	}
	state := Interrupted
	if !run.Finished.IsZero() {
		state = Finished
	} else if live {
		state = Running
	}
	return Record{Dir: dir, State: state, Run: run}, nil
}

// IsLive reports whether a Postern still writes to the record. It asks about
// the writer's lock, so it holds across PID namespaces and after a crash.
func IsLive(dir string) bool {
	file, err := openRegular(filepath.Join(dir, EventsFile))
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

func markLive(events *os.File) error {
	return unix.FcntlFlock(events.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

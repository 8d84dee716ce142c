package toolbox

import (
	"os"
	"sync"
	"syscall"
)

// running holds the boxes of the calls that are under way, so that the run's caps can cover them.
type running struct {
	mu    sync.Mutex
	boxes map[*caller]bool
}

// add takes a box that has been built. It must be removed before it is closed.
func (r *running) add(own *caller) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.boxes == nil {
		r.boxes = make(map[*caller]bool)
	}
	r.boxes[own] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.boxes, own)
	}
}

func (t *Toolbox) eachRunning(visit func(*caller)) {
	if t == nil {
		return
	}
	t.running.mu.Lock()
	defer t.running.mu.Unlock()
	for own := range t.running.boxes {
		visit(own)
	}
}

// Signal sends a signal to every process of every tool. t may be nil.
func (t *Toolbox) Signal(sig syscall.Signal) {
	t.eachRunning(func(own *caller) { own.box.Signal(sig) })
}

// OpenRunning opens the throwaway folder and the /proc of each call's box, for the caller to close. t may be nil.
func (t *Toolbox) OpenRunning() (folders, procs []*os.File) {
	t.eachRunning(func(own *caller) {
		// Either fails only if the box is going.
		if folder, err := os.Open(own.disk.Dir()); err == nil {
			folders = append(folders, folder)
		}
		if proc, err := own.box.OpenInProc("."); err == nil {
			procs = append(procs, proc)
		}
	})
	return folders, procs
}

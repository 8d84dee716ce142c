package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/record"
)

// watchGuards records each guarded path that is replaced while the task runs,
// and ends the task if git could run what now stands there.
func (r *run) watchGuards() {
	for {
		guard, err := r.box.NextReplaced()
		if err != nil {
			return
		}
		if guard.Kind == layout.Replace {
			continue
		}
		if r.git.IsSuspect(guard.Path) {
			r.box.Signal(unix.SIGKILL)
		}
		if !slices.Contains(r.replaced, guard.Path) {
			r.replaced = append(r.replaced, guard.Path)
			// A failure to write reaches the session through the record.
			_ = r.Record.Update(func(run *record.Run) { run.Replaced = r.replaced })
		}
	}
}

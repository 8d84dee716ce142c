package supervisor

import (
	"errors"
	"os"
	"sync"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/git/gitguard"
	"github.com/postern/postern/internal/record"
)

// Task is what `postern run` adds to the Options.
type Task struct {
	Command []string
	// Disposable is how the workspace is kept from the task's writes, or "".
	Disposable string
}

// run is the state of one Run.
type run struct {
	*Session
	task Task
	box  *box.Box
	// watcher ends when the box's helper does.
	watcher  sync.WaitGroup
	replaced []string // the watcher's, until it ends

	interrupted bool // by Ctrl-C

	// plan fills these in.
	spec       layout.Spec
	writable   []string // real folders
	inspectGit func() (*gitguard.Plan, error)
	git        *gitguard.Plan
	disposable *disposable
	config     box.Config
	start      boxinit.Task
	layers     []record.Layer // besides those that the box shows
}

// Run runs a task in a box, on Postern's own standard streams. It returns the
// status to exit with and, if Postern itself failed, the cause.
func Run(options Options, task Task) (int, error) {
	r := &run{task: task, spec: grants(options)}
	var err error
	if r.writable, err = layout.Check(r.spec); err != nil {
		return StatusFailed, err
	}
	// Asking git takes a process, so that runs beside the rest of the start.
	r.inspectGit = sync.OnceValues(func() (*gitguard.Plan, error) { return gitguard.Inspect(options.Dirs, options.Workspace, r.writable) })
	var asking sync.WaitGroup
	asking.Go(func() { _, _ = r.inspectGit() })
	defer asking.Wait()
	if r.config.Bwrap, err = box.FindBwrap(r.writable); err != nil {
		return StatusFailed, err
	}
	if err := errors.Join(checkStreams(), checkRecordDir(options.RecordDir, r.writable)); err != nil {
		return StatusFailed, err
	}
	ports, err := publish.Listen(options.Policy.Network.Publish)
	if err != nil {
		return StatusFailed, err
	}
	defer ports.Close()
	signals := catchSignals()
	if r.box, err = box.Spawn(); err != nil {
		return StatusFailed, err
	}
	defer r.box.Close()
	if r.Session, err = Begin(options, record.ModeRun, task.Command); err != nil {
		return StatusFailed, err
	}
	status, err := r.confine(ports, signals)
	r.box.Stop()
	r.watcher.Wait()
	// After a clean end no process of the task is left, and the record can be finished while the helper goes.
	if err != nil || r.disposable != nil {
		r.box.Close()
	}
	if r.git != nil {
		err = errors.Join(err, r.git.SetAside(r.replaced))
		r.git.Close()
	}
	if r.disposable != nil {
		err = errors.Join(err, r.disposable.finish())
	}
	if status, err = r.End(status, err); err == nil && r.interrupted && status == statusInterrupted {
		return status, ErrInterrupted
	}
	return status, err
}

// confine starts the task only after every layer has been seen from inside.
func (r *run) confine(ports *publish.Ports, signals <-chan os.Signal) (int, error) {
	if err := r.plan(); err != nil {
		return 0, err
	}
	if err := r.box.Build(r.config); err != nil {
		return 0, err
	}
	observation, err := r.box.Observe()
	if err != nil {
		return 0, err
	}
	layers, err := r.box.Layers(observation)
	if err := errors.Join(err, r.Enforce(append(layers, r.layers...))); err != nil {
		return 0, err
	}
	gateway := r.Serve(Namespace{Sockets: r.box.Network, Proc: r.box.Proc, Hostname: box.Hostname})
	defer gateway.Close()
	ports.Serve(r.box.Network.Dial)
	return r.attend(signals)
}

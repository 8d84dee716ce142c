// Package run is the tier of `postern run`. It starts a task in a box, on
// Postern's own standard streams, and stays with it to its end.
package run

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/diskuse"
	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/box/plan"
	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/git/gitguard"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/tier"
	"github.com/postern/postern/internal/tier/toolbox"
)

// Task is what `postern run` adds to the session's options.
type Task struct {
	Command []string
	// Disposable is how the workspace is kept from the task's writes, or "".
	Disposable string
	// ProxyEnv sets the proxy variables to the explicit proxy.
	ProxyEnv bool
	// Resume is the record of the run to go on with, or "".
	Resume string
	// Trace says whether to record the programs that run. It is nil if the user has not said.
	Trace *bool
	// NamesTier is set if --tier was given.
	NamesTier bool
}

// ErrInterrupted says that Ctrl-C ended the task. The run is over and recorded.
var ErrInterrupted = errors.New("interrupted")

// site is one box, from before its plan to after its task.
type site struct {
	task     Task
	grants   plan.Grants
	writable []string // real folders, the workspace first
	bwrap    string
	ports    *publish.Ports
	signals  chan os.Signal
	awaitBox func() (*box.Box, error)
	box      *box.Box
	session  *session.Session
	vm       *inVM // nil unless the task runs in a guest

	// These are set while the box is built.
	git        *gitguard.Plan
	plan       *plan.Plan
	scratch    *workspace.Scratch // of a disposable run
	agents     *agents
	caches     map[string]string
	tools      *toolbox.Toolbox // nil if the policy has none
	throwaway  *throwaway.Disk
	keepLimits throwaway.Limits

	caps  kernelCaps
	meter *diskuse.Meter // for the scratch cap

	// taskStarted is closed once the box takes further processes.
	taskStarted chan struct{}

	// guardWatcher ends when the box's helper does. Until then, it owns replaced.
	guardWatcher sync.WaitGroup
	replaced     []string

	// These say how the task ended.
	status      int
	interrupted bool // by Ctrl-C
}

// Run runs a task in a box, and returns the status to exit with. An error says why
// no run began, or is ErrInterrupted. Run prints any later failure itself, because
// it has caught the signals that would end a wait for a stderr that nobody reads.
func Run(options session.Options, task Task) (int, error) {
	s := &site{task: task, grants: plan.Grants{Dirs: options.Dirs, Workspace: options.Workspace, Policy: options.Policy}}
	if err := s.caps.impose(options.Policy); err != nil {
		return session.StatusFailed, err
	}
	defer s.caps.lift()
	// The helper takes longest to get ready, so it starts first.
	s.awaitBox = sync.OnceValues(box.Spawn)
	go s.awaitBox() //nolint:errcheck // a later call returns the same result
	defer s.closeBox()
	if err := s.checkHost(options.RecordDir); err != nil {
		return session.StatusFailed, err
	}
	var err error
	s.ports, err = publish.Listen(options.Policy.Network.Publish)
	if err != nil {
		return session.StatusFailed, err
	}
	defer s.ports.Close()
	s.signals = catchSignals()
	asked, stopAsking := signal.NotifyContext(context.Background(), tier.NotIgnored(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)...)
	defer stopAsking()
	options.Ending = asked.Done()
	if err := s.findVM(options.Ending); err != nil {
		return session.StatusFailed, err
	}

	status, err := s.run(options)
	if err != nil {
		cure.Print(session.NewConsole(options).Stderr(), err)
	} else if s.interrupted && status == statusInterrupted {
		return status, ErrInterrupted
	}
	return status, nil
}

// run returns the status to exit with and, if Postern itself failed, the cause.
func (s *site) run(options session.Options) (status int, err error) {
	// Git takes a process, so it starts beside the session.
	awaitGit := s.startInspectingGit()
	defer awaitGit() //nolint:errcheck // build has had the result, if it was needed
	findRoom := sync.OnceValues(headroom.Find)
	go findRoom() //nolint:errcheck // a later call returns the same result
	s.box, err = s.awaitBox()
	if err != nil {
		return session.StatusFailed, err
	}
	defer s.box.Close()
	s.catchJobControl()
	s.session, err = session.Begin(options, record.ModeRun, s.task.Command)
	if err != nil {
		return session.StatusFailed, err
	}
	s.offerExec()
	if s.task.Disposable != "" {
		s.session.AnnounceCredentials(options.Policy.Filesystem.SSHAgent)
	}

	err = s.build(awaitGit, findRoom)
	if err == nil {
		err = s.session.Serve(context.Background(), s)
	}
	return s.session.End(s.status, s.cleanUp(err))
}

// closeBox is for a run that stops before it has taken the box. Otherwise the box is closed already.
func (s *site) closeBox() {
	if spawned, err := s.awaitBox(); err == nil {
		spawned.Close()
	}
}

// Layers is called before Attend, so the task starts only after every layer has been seen from inside.
func (s *site) Layers() ([]record.Layer, error) {
	observation, err := s.box.Observe()
	if err != nil {
		return nil, err
	}
	s.scratchMounted()
	layers, err := s.box.Layers(observation)
	if err == nil && s.vm != nil {
		layers, err = s.bootGuest(layers)
	}
	capLayers, capErr := s.capLayers()
	return slices.Concat(layers, s.plan.Layers, capLayers, s.recorderLayers()), errors.Join(err, capErr)
}

func (s *site) Network() session.Network {
	network := gateway.Network{Sockets: gateway.SocketsOf(s.box.Network), Proc: s.box.Proc, Programs: s.box.ProgramOf, Hostname: box.Hostname}
	network.NamesAllowed = s.box.RecordsPrograms() || s.hasTools() // see watchForBypass
	if machine := s.vm.guest(); machine != nil {
		reachGuest(&network, machine)
	}
	return session.Network{Network: network, Published: s.ports, Seen: s.watchForBypass()}
}

// cleanUp ends the box and puts the workspace in order. It returns the run's failure, with its own.
func (s *site) cleanUp(failure error) error {
	s.vm.close()
	leftByTools, err := s.endTools()
	failure = errors.Join(failure, err)
	s.box.Stop()
	// After a clean end no process of the task is left, and the record can be finished while the helper goes.
	// A full disk cannot wait for that: a removed file keeps its room until the helper's overlay of the home is gone.
	needsRoom := s.throwaway != nil && s.throwaway.IsFull()
	if failure != nil || s.scratch != nil || needsRoom {
		s.guardWatcher.Wait()
		s.box.Close()
	}
	s.agents.finish(s.session.Console)
	// The throwaway folders go first, since the task may have filled the disk through them.
	abandoned := throwaway.Abandoned(s.grants.Dirs.State)
	failure = errors.Join(failure, s.keepLeftovers())
	s.addToolsLeftovers(leftByTools)
	s.keepAbandoned(abandoned)
	s.guardWatcher.Wait()
	failure = errors.Join(failure, s.finishGit())
	if s.scratch != nil {
		failure = errors.Join(failure, s.collectChanges())
	}
	return failure
}

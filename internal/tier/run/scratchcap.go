package run

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/diskuse"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
)

func (s *site) scratchCap() policy.Size { return s.grants.Policy.Limits.Scratch }

// startMeter takes the first measurement for the scratch cap, if there is one, and returns its layer.
func (s *site) startMeter() (_ []record.Layer, err error) {
	if s.scratchCap() == 0 {
		return nil, nil
	}
	dirs := []string{s.throwaway.Dir()}
	what := "the home, /tmp and /var/tmp"
	if s.scratch != nil {
		dirs = append(dirs, filepath.Join(s.session.Record.Dir(), record.ScratchDir))
		what = "the home, /tmp, /var/tmp and the disposable workspace"
	}
	s.meter, err = diskuse.NewMeter(dirs...)
	if err != nil {
		return nil, fmt.Errorf("cannot measure the task's folders for --scratch: %w", err)
	}
	layer := record.CapScratch.Layer(fmt.Sprintf("%s in %s together; measured, and the run ends past it", s.scratchCap(), what))
	layer.Items = dirs
	return []record.Layer{layer}, nil
}

// watchScratch kills the task if it passes the scratch cap, or if that can no longer be told.
func (s *site) watchScratch(ctx context.Context) error {
	if s.meter == nil {
		return nil
	}
	defer s.meter.Close()
	used, err := s.meter.Exceeds(ctx, int64(s.scratchCap()), s.box.Proc, s.tools.OpenRunning)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	s.killAll()
	if err != nil {
		return fmt.Errorf("the task was killed, because its folders could not be measured for --scratch: %w", err)
	}
	detail := fmt.Sprintf("the task passed its --scratch cap of %s with %s, and was killed", s.scratchCap(), policy.Size(used))
	s.session.RecordCapHit(record.CapHit{Cap: record.CapScratch, Count: 1, Detail: detail})
	return nil
}

// whileSuspended keeps the task's other processes from writing while nobody measures.
func (s *site) whileSuspended(suspend func()) {
	machine := s.vm.guest()
	switch {
	case s.meter == nil:
	case machine != nil:
		machine.Freeze()
		defer machine.Thaw()
	default:
		s.signalBoxes(unix.SIGSTOP)
		defer s.signalBoxes(unix.SIGCONT)
	}
	suspend()
}

// killAll gives a guest no time in which it could go on writing.
func (s *site) killAll() {
	if machine := s.vm.guest(); machine != nil {
		machine.Kill()
		return
	}
	s.signalBoxes(unix.SIGKILL)
}

// signalBoxes reaches every process of the task and of its tools.
func (s *site) signalBoxes(sig unix.Signal) {
	s.box.Signal(sig)
	s.tools.Signal(sig)
}

package run

import (
	"github.com/postern/postern/internal/box/activity"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// newRecorder returns the recorder for the task's box, or nil in the VM tier.
func (s *site) newRecorder() *activity.Recorder {
	if s.vm != nil {
		return nil
	}
	programs := s.task.Disposable != ""
	if s.task.Trace != nil {
		programs = *s.task.Trace
	}
	return activity.New(activity.Config{
		Record:   s.session.Record,
		Programs: programs,
		Env:      wire.Convert[string](s.plan.Task.Env),
		Home:     hostpath.Real(s.grants.Dirs.Home),
		Warn:     s.session.Console.Warn,
		Seen:     s.tools.NoteProgram,
	})
}

// recorderLayers says what the task's box records.
func (s *site) recorderLayers() []record.Layer {
	if s.vm != nil {
		return record.NoRecorders("programs in a guest are beyond the host's view")
	}
	return s.box.RecorderLayers()
}

package run

import (
	"github.com/postern/postern/internal/box/activity"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// whyNoRecorder returns "" if the task's box is to have a recorder.
func (s *site) whyNoRecorder() string {
	switch {
	case s.vm != nil:
		return "programs in a guest are beyond the host's view"
	case s.task.Trace != nil && !*s.task.Trace:
		return "the run has --trace=false"
	}
	return ""
}

// newRecorder returns the recorder for the task's box, or nil.
func (s *site) newRecorder() *activity.Recorder {
	if s.whyNoRecorder() != "" {
		return nil
	}
	return activity.New(activity.Config{
		Record:   s.session.Record,
		Programs: s.task.Trace != nil || s.task.Disposable != "",
		Env:      wire.Convert[string](s.plan.Task.Env),
		Home:     hostpath.Real(s.grants.Dirs.Home),
		Warn:     s.session.Console.Warn,
		Seen:     s.tools.NoteProgram,
	})
}

// recorderLayers says what the task's box records.
func (s *site) recorderLayers() []record.Layer {
	if reason := s.whyNoRecorder(); reason != "" {
		return record.NoRecorders(reason)
	}
	return s.box.RecorderLayers()
}

package run

import (
	"github.com/postern/postern/internal/box/activity"
	"github.com/postern/postern/internal/box/plan"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// newRecorder returns the recorder for one box, or nil in the VM tier. For a tool's box, it takes
// the tool's name, and the program that called it as the ProgramOf of that one's recorder gives it.
func (s *site) newRecorder(planned *plan.Plan, tool string, caller uint64) *activity.Recorder {
	if s.vm != nil {
		return nil
	}
	programs := s.task.Disposable != ""
	if s.task.Trace != nil {
		programs = *s.task.Trace
	}
	return activity.New(activity.Config{
		Record:   s.session.Record,
		Tool:     tool,
		Caller:   caller,
		Programs: programs,
		Env:      wire.Convert[string](planned.Task.Env),
		Home:     hostpath.Real(s.grants.Dirs.Home),
		Warn:     s.session.Console.Warn,
	})
}

// recorderLayers says what the task's box records.
func (s *site) recorderLayers() []record.Layer {
	if s.recorder == nil {
		return record.NoRecorders("programs in a guest are beyond the host's view")
	}
	return s.box.RecorderLayers()
}

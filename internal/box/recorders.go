package box

import (
	"fmt"
	"net"
	"os"

	"github.com/postern/postern/internal/box/activity"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/seccomp"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

// This file is the supervisor's side of recording what runs. The helper's is in lookout.go.
// A recorder protects nothing, so a box that cannot have one starts all the same, and its layers say so.

// recorders is what became of a box's recorders. Each reason is "" if that one works.
type recorders struct {
	recorder                    *activity.Recorder
	noPrograms, noFiles, noHome string
}

// newLookoutOrders returns nil for a box that records nothing.
func newLookoutOrders(config Config) *lookoutOrders {
	if config.Recorder == nil {
		return nil
	}
	return &lookoutOrders{Home: wire.Text(config.Recorder.Home), HomeSource: homeSource(config.Layout, config.Recorder.Home)}
}

// homeSource returns the throwaway folder that the box has as its home, or "".
func homeSource(l *layout.Layout, home string) string {
	if m := l.Over(home); m.Kind == layout.Empty && m.Path == home {
		return m.Source
	}
	return ""
}

// startFileRecorder waits for the device that the helper has mounted.
func (b *Box) startFileRecorder(config Config) error {
	b.recorders.recorder = config.Recorder
	if config.Recorder == nil {
		return nil
	}
	report, files, err := b.helperConn.Receive()
	if err != nil {
		return err
	}
	if len(files) != 2 {
		wire.CloseAll(files)
		b.recorders.noFiles = report.Unwatched
		return nil
	}
	config.Recorder.ServeFiles(files[0], files[1], config.Layout.Furniture())
	return nil
}

// startProgramRecorder must come before the box's first process.
func (b *Box) startProgramRecorder() error {
	recorder := b.recorders.recorder
	if recorder == nil {
		return nil
	}
	recorder.UseProc(b.Proc)
	if !recorder.Programs {
		b.recorders.noPrograms = "--trace records them"
		return nil
	}
	trap, err := seccomp.ExecTrap()
	if err != nil {
		return err
	}
	var listener *os.File
	listener, err = b.Listen(trap)
	if err != nil {
		// If init has gone, the next request to it says so.
		b.recorders.noPrograms = fmt.Sprintf("Linux gave no seccomp listener, as when Postern itself runs under one (%v)", err)
		recorder.Warn("programs are %s%s", record.NotRecorded, b.recorders.noPrograms)
		return nil
	}
	return recorder.ServePrograms(listener)
}

// RecordsPrograms reports whether a built box records the programs that run.
func (b *Box) RecordsPrograms() bool {
	return b.recorders.recorder != nil && b.recorders.noPrograms == ""
}

// ProgramOf returns the record's ID for the program that a process of the box runs, or 0.
func (b *Box) ProgramOf(pid int) uint64 {
	if b.recorders.recorder == nil {
		return 0
	}
	return b.recorders.recorder.ProgramOf(pid)
}

// RecorderForTool returns the recorder for a tool that this box has called over a connection. It is nil if this box has none.
func (b *Box) RecorderForTool(tool string, call *net.UnixConn, env []string) *activity.Recorder {
	if b.recorders.recorder == nil {
		return nil
	}
	var pid int
	if peer, err := localsocket.Peer(call); err == nil { // otherwise the tool's first program has no parent
		pid = int(peer.Pid)
	}
	return b.recorders.recorder.ForTool(tool, pid, env)
}

// RecorderLayers says what a built box records, if it was given a recorder.
func (b *Box) RecorderLayers() []record.Layer {
	r := b.recorders
	programs := "recorded, with their arguments"
	if r.noPrograms != "" {
		programs = record.NotRecorded + r.noPrograms
	}
	files := "recorded for hidden paths and well-known credential files; the home is an overlay for that, unless --trace=false"
	if r.noFiles != "" {
		files = record.NotRecorded + r.noFiles
	} else if r.noHome != "" {
		files = record.NotRecorded + "those on credential files, because " + r.noHome + "; those on hidden paths are"
	}
	return []record.Layer{
		{Name: record.ProgramsLayer, Enforced: true, Detail: programs},
		{Name: record.FilesLayer, Enforced: true, Detail: files},
	}
}

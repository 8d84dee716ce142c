//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/safetext"
)

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [RUN]",
		Short: "End a live run",
		Long: `End a run, and return when its record is finished. Every process in the box gets
SIGTERM, and SIGKILL if it is still there after five seconds. A disposable run
writes its patch. An attached container runs on, and its network stays closed.

` + liveRunHelp,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			rec, err := chooseLiveRun(args, "postern stop RUN")
			if err != nil {
				return err
			}
			ended, err := stopRun(rec)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), safetext.Escape(describeStopped(ended)))
			return err
		},
	}
}

// stopRun returns the finished record.
func stopRun(rec record.Record) (record.Record, error) {
	const poll = 20 * time.Millisecond
	wake(rec.ID)
	_, err := control.Stop.Call(rec.ID, struct{}{})
	if err != nil && !endsByItself(rec, err) {
		return rec, err
	}
	for record.IsLive(rec.Dir) {
		time.Sleep(poll)
		wake(rec.ID) // a task that stops itself suspends its run again
	}
	ended, err := record.Open(rec.Dir)
	if err == nil && ended.State != record.Finished {
		err = fmt.Errorf("run %s was killed before it had finished its record", rec.ID)
	}
	return ended, err
}

// wake continues a run that is suspended.
func wake(runID string) {
	if pid, suspended := control.FindSuspended(runID); suspended {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed since
	}
}

// endsByItself is for a run that did not take the request. A run closes its channel just before it finishes its record.
func endsByItself(rec record.Record, refusal error) bool {
	if errors.Is(refusal, control.ErrOldRun) {
		return false
	}
	const patience, poll = 2 * time.Second, 20 * time.Millisecond
	deadline := time.Now().Add(patience)
	for record.IsLive(rec.Dir) && time.Now().Before(deadline) {
		time.Sleep(poll)
	}
	return !record.IsLive(rec.Dir)
}

func describeStopped(rec record.Record) string {
	text := fmt.Sprintf("Run %s has ended (%s).", rec.ID, describeState(rec))
	switch {
	case rec.Error != "":
		return text + " `postern status` says what went wrong."
	case rec.Mode != record.ModeRun:
		return text + " Its container runs on, with a closed network."
	case rec.Disposable != "":
		return text + " `postern diff` shows its changes."
	}
	return text
}

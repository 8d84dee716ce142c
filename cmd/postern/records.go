//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
)

// runHelp explains the RUN argument, for the end of a command's help.
const runHelp = "RUN is a run's id or the start of one, or a record folder; without it, the latest run."

// findRecord opens the record that an optional RUN argument names.
func findRecord(args []string) (record.Record, error) {
	dirs, err := xdg.Find()
	if err != nil {
		return record.Record{}, err
	}
	if len(args) == 0 {
		return record.Find(dirs.Runs(), "")
	}
	if args[0] == "" {
		return record.Record{}, cure.With(errors.New("RUN is empty"), "%s", runHelp)
	}
	return record.Find(dirs.Runs(), args[0])
}

// listRecordDirs returns the folders of the user's runs, oldest first.
func listRecordDirs() ([]string, error) {
	dirs, err := xdg.Find()
	if err != nil {
		return nil, err
	}
	return record.List(dirs.Runs())
}

// completeRun completes an optional RUN argument, newest first.
func completeRun(_ *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	const maxOffered = 20
	dirs, err := listRecordDirs()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var ids []cobra.Completion
	for _, dir := range slices.Backward(dirs) {
		if id := filepath.Base(dir); strings.HasPrefix(id, prefix) && len(ids) < maxOffered {
			ids = append(ids, id)
		}
	}
	return ids, cobra.ShellCompDirectiveKeepOrder
}

// printJSON prints one line that is safe on a terminal.
func printJSON[T any](out io.Writer, value T) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = out.Write(append(safetext.JSON(line), '\n'))
	}
	return err
}

// warn reports a problem that the command carries on after. The message stays on
// one line, whatever a record has put into it.
func warn(cmd *cobra.Command, err error) {
	lines := append([]string{safetext.Escape(err.Error())}, cure.Of(err)...)
	cure.Print(cmd.ErrOrStderr(), errors.New(strings.Join(lines, "\n")))
}

// describeState returns "running", "exit 0" and the like.
func describeState(rec record.Record) string {
	if rec.State == record.Finished && rec.ExitStatus != nil {
		return fmt.Sprint("exit ", *rec.ExitStatus)
	}
	return string(rec.State)
}

//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/safetext"
)

// printActivity says on stderr what was not recorded, so that an empty answer is not taken for an innocent run.
func printActivity(cmd *cobra.Command, rec record.Record, flags logFlags) error {
	for _, layer := range rec.Layers() {
		if layer.IsIdleRecorder() {
			fmt.Fprintf(cmd.ErrOrStderr(), "postern: %s: %s\n", layer.Name, safetext.Escape(layer.Detail))
		}
	}
	if !rec.HasActivity() {
		return nil
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	lines := record.Activities(rec.Dir)
	if flags.follow {
		lines = record.FollowActivity(cmd.Context(), rec.Dir, func() { _ = out.Flush() }) // the next write repeats the error
	}
	err := printStream(out, lines, func(a record.Activity) error {
		if flags.asJSON {
			return printJSON(out, a)
		}
		return printActivityLine(out, a)
	})
	return errors.Join(err, checkStream(rec, record.ActivityFile, "lines of activity"))
}

func printActivityLine(out io.Writer, a record.Activity) error {
	var words []string
	add := func(when bool, word string) {
		if when {
			words = append(words, word)
		}
	}
	program := a.Process.Exe
	if a.Process.PID != 0 {
		program += fmt.Sprintf("[%d]", a.Process.PID)
	}
	add(a.Overflow, "(past the size cap)")
	add(a.ID != 0, fmt.Sprint("#", a.ID))
	add(a.Args != nil, safetext.Command(a.Args))
	add(a.Path != "", a.Path)
	add(a.Target != "", string(a.Target))
	add(a.Expected, "expected")
	add(a.Tool != "", "tool "+a.Tool)
	add(program != "", program)
	add(a.Parent != 0, fmt.Sprint("by #", a.Parent))
	add(a.Orphan, "by a program that had ended")
	add(a.Count > 1, fmt.Sprint("x", a.Count))
	line := fmt.Sprintf("%s  %-4s  %s", a.Time.Local().Format("15:04:05.000"), a.Kind, strings.Join(words, "  "))
	_, err := io.WriteString(out, safetext.Escape(line)+"\n")
	return err
}

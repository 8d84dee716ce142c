//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
)

type logFlags struct {
	denied, follow, asJSON, summary, all, activity bool
}

func (f logFlags) shows(e event.Event) bool {
	return !f.denied || e.Verdict == event.Deny || e.Verdict == event.Audit
}

func newLogCommand() *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:               "log [RUN]",
		Short:             "Show what a run tried to reach",
		Long:              "Show a run's events, oldest first, or with --summary group them by host, reason and program.\n\n" + runHelp,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRun,
		RunE:              func(cmd *cobra.Command, args []string) error { return runLog(cmd, args, flags) },
	}
	cmd.Flags().BoolVar(&flags.denied, "denied", false, "show only what was refused, or under --audit would have been")
	cmd.Flags().BoolVarP(&flags.follow, "follow", "f", false, "keep printing until the run ends")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print one JSON object for each line of the record, or each group")
	cmd.Flags().BoolVar(&flags.activity, "activity", false, "show the programs that ran, and their attempts on hidden paths and credential files")
	cmd.Flags().BoolVar(&flags.summary, "summary", false, "group the attempts by host, reason and program")
	cmd.Flags().BoolVar(&flags.all, "all", false, "with --summary: cover every run in the state folder")
	return cmd
}

func runLog(cmd *cobra.Command, args []string, flags logFlags) error {
	switch {
	case flags.activity && (flags.summary || flags.denied):
		return cure.With(errors.New("--summary and --denied are for the network's events, and --activity shows none of those"),
			"Leave out one of them")
	case flags.summary && flags.follow:
		return cure.With(errors.New("a summary cannot be followed"),
			"Leave out --summary or --follow")
	case flags.all && !flags.summary:
		return cure.With(errors.New("only a summary can cover all runs"),
			"Add --summary, or leave out --all")
	case flags.all && len(args) > 0:
		return cure.With(errors.New("--all covers every run, so it takes no RUN"),
			"Leave out one of the two")
	case flags.all:
		dirs, err := listRecordDirs()
		if err != nil {
			return err
		}
		return printSummary(cmd, dirs, flags)
	}
	rec, err := findRecord(args)
	if err != nil {
		return err
	}
	if flags.summary {
		return printSummary(cmd, []string{rec.Dir}, flags)
	}
	if flags.activity {
		return printActivity(cmd, rec, flags)
	}
	return errors.Join(printLog(cmd, rec.Dir, flags), checkEvents(rec))
}

// checkEvents fails if a finished record's events are no longer those that it was sealed with.
func checkEvents(rec record.Record) error { return checkStream(rec, record.EventsFile, "events") }

func checkStream(rec record.Record, file, lines string) error {
	if rec.Files == nil {
		return nil
	}
	if problem := record.VerifyFile(rec, file).Problem; problem != "" {
		return cure.With(fmt.Errorf("the %s of run %s have changed since it finished (%s)", lines, rec.ID, problem),
			"See what else has: postern verify %s", safetext.ShellWord(rec.Dir))
	}
	return nil
}

func printLog(cmd *cobra.Command, dir string, flags logFlags) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	events := record.Events(dir)
	if flags.follow {
		events = record.Follow(cmd.Context(), dir, func() { _ = out.Flush() }) // the next write repeats the error
	}
	return printStream(out, events, func(e event.Event) error {
		switch {
		case !flags.shows(e):
			return nil
		case flags.asJSON:
			return printJSON(out, e)
		}
		return printEvent(out, e)
	})
}

// printStream shows every line of a stream that it can read, and then fails if there were others.
func printStream[T any](out *bufio.Writer, lines iter.Seq2[T, error], show func(T) error) error {
	var damage error
	for line, err := range lines {
		if err == nil {
			err = show(line)
		} else if damage == nil {
			damage = err
		}
		if _, badLine := errors.AsType[*record.LineError](err); err != nil && !badLine {
			return err
		}
	}
	return errors.Join(out.Flush(), damage)
}

func printEvent(out io.Writer, e event.Event) error {
	words := []string{e.Destination()}
	add := func(when bool, word string) {
		if when {
			words = append(words, word)
		}
	}
	add(e.Overflow, "(past the size cap)")
	add(e.Method != "", strings.TrimSpace(e.Method+" "+e.Path))
	add(e.DNSType != "", e.DNSType)
	add(e.Model != "", "model "+e.Model)
	add(e.Reason != "" && e.Count > 0, string(e.Reason))
	add(e.Reason == event.PrivateAddress && e.Host != "", e.IP.String())
	add(e.Rule != "" && (e.Count > 0 || e.Detail != ""), "rule "+e.Rule)
	add(e.Detail != "", "("+e.Detail+")")
	add(e.Tool != "", "tool "+e.Tool)
	add(e.Process.PID != 0, fmt.Sprintf("%s[%d]", e.Process.Exe, e.Process.PID))
	add(e.BytesSent+e.BytesReceived > 0, fmt.Sprintf("sent %d B, received %d B", e.BytesSent, e.BytesReceived))
	add(e.Tokens != event.Tokens{}, fmt.Sprintf("tokens in %d, out %d", e.Tokens.Input+e.Tokens.CacheRead+e.Tokens.CacheWrite, e.Tokens.Output))
	add(e.Count > 1, fmt.Sprint("x", e.Count))
	line := fmt.Sprintf("%s  %-5s  %-4s  %s", e.Time.Local().Format("15:04:05.000"), e.Verdict, e.Proto, strings.TrimSpace(strings.Join(words, "  ")))
	_, err := io.WriteString(out, safetext.Escape(line)+"\n")
	return err
}

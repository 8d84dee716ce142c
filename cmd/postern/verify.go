//go:build linux

package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
)

// The statuses of verify, besides 0 and statusBadInput.
const (
	statusDamaged    exitStatus = 1
	statusUnfinished exitStatus = 3
)

func newVerifyCommand() *cobra.Command {
	var digest string
	cmd := &cobra.Command{
		Use:   "verify [RUN]",
		Short: "Check a record against its digests",
		Long: `Check that no file of a record was edited, cut or removed. The digests are no
signature: whoever can write to the record can replace them too. To detect
that, keep the digest that the run printed, and give it with --digest.

The exit status is 0 if the record is intact, 1 if it is not, 2 for bad input,
and 3 if the run is still going or was interrupted, and so has no digests.

` + runHelp,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("digest") {
				sum, err := hex.DecodeString(strings.TrimPrefix(digest, "sha256:"))
				if err != nil || len(sum) != 32 {
					return cure.With(fmt.Errorf("--digest %q is no SHA-256 digest", digest),
						"Give the whole of what the run printed: sha256: and 64 digits")
				}
				digest = fmt.Sprintf("sha256:%x", sum)
			}
			rec, err := findRecord(args)
			damaged := errors.Is(err, record.ErrDamaged)
			if !damaged && err != nil && len(args) > 0 && lacksRunFile(args[0]) {
				damaged = true
				err = errors.New(record.RunFile + " is missing")
			}
			if damaged {
				fmt.Fprintln(cmd.OutOrStdout(), "NOT INTACT:", safetext.Escape(err.Error()))
				return statusDamaged
			}
			if err != nil {
				return err
			}
			return printVerdict(cmd.OutOrStdout(), rec, digest)
		},
	}
	cmd.Flags().StringVar(&digest, "digest", "", "also require the `DIGEST` that the run printed at its end")
	return cmd
}

// lacksRunFile reports whether RUN names the rest of a record.
func lacksRunFile(ref string) bool {
	dirs, _ := listRecordDirs() // RUN may be a folder
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return filepath.Base(dir) != ref })
	dir := append(dirs, ref)[0]
	_, eventsErr := os.Stat(filepath.Join(dir, record.EventsFile))
	_, runErr := os.Stat(filepath.Join(dir, record.RunFile))
	return eventsErr == nil && errors.Is(runErr, os.ErrNotExist)
}

func printVerdict(out io.Writer, rec record.Record, digest string) error {
	id := safetext.Escape(rec.ID)
	if rec.State != record.Finished && rec.Digest == "" && rec.Files == nil {
		if digest != "" {
			fmt.Fprintf(out, "NOT INTACT: the record of run %s is unfinished, and only a finished one has a digest\n", id)
			return statusDamaged
		}
		fmt.Fprintf(out, "%s: run %s has not finished, so it has no digests and its record may be incomplete\n", rec.State, id)
		return statusUnfinished
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	intact := true
	for _, check := range record.Verify(rec) {
		state := "ok"
		if check.Problem != "" {
			state = check.Problem
			intact = false
		}
		fmt.Fprintf(table, "%s\t%s\n", safetext.Escape(check.File), safetext.Escape(state))
	}
	switch {
	case !intact:
		fmt.Fprintf(table, "NOT INTACT: the record of run %s has changed since it finished\n", id)
	case digest != "" && digest != rec.Digest:
		fmt.Fprintf(table, "NOT INTACT: the record's digest is %s, so it was rewritten or is another run's\n", rec.Digest)
	default:
		fmt.Fprintf(table, "intact: run %s finished, with the digest %s\n", id, rec.Digest)
		return table.Flush()
	}
	return errors.Join(table.Flush(), statusDamaged)
}

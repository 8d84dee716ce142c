//go:build linux

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/prune"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
)

type pruneFlags struct{ dryRun, leftovers bool }

func newPruneCommand() *cobra.Command {
	var olderThan string
	var flags pruneFlags
	cmd := &cobra.Command{
		Use:   "prune --older-than AGE [FOLDER...]",
		Short: "Remove the records of old runs",
		Long: `Remove the records of runs that finished more than AGE ago. A disposable run
stays until its changes are applied or discarded. A run that holds the only copy
of something, such as ignored files or commits, stays until it is discarded or
--leftovers is given.

Each FOLDER holds records; without any, the state folder's runs.`,
		ValidArgsFunction: completeFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			age, err := prune.ParseAge(olderThan)
			if !cmd.Flags().Changed("older-than") {
				err = errors.New("--older-than is missing")
			}
			if err != nil {
				return cure.With(err, "Give --older-than an age such as 30d, 12h or 90m")
			}
			folders, err := recordFolders(args)
			if err != nil {
				return err
			}
			for _, folder := range args {
				if err := prune.CheckFolder(folder); err != nil {
					return err
				}
			}
			settleApplies(cmd)
			for _, folder := range folders {
				err = errors.Join(err, pruneFolder(cmd, folder, time.Now().Add(-age), flags))
			}
			if !flags.dryRun {
				err = errors.Join(err, pruneAgentStates(cmd))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&olderThan, "older-than", "", "remove what finished more than `AGE` ago, such as 30d or 12h")
	cmd.Flags().BoolVarP(&flags.dryRun, "dry-run", "n", false, "only say what would be removed")
	cmd.Flags().BoolVar(&flags.leftovers, "leftovers", false, "also remove runs that hold the only copy of something, unless their changes await a decision")
	return cmd
}

func pruneFolder(cmd *cobra.Command, folder string, cutoff time.Time, flags pruneFlags) error {
	dirs, failures := record.List(folder)
	removed := 0
	keptLeftovers := false
	verb := "removed"
	if flags.dryRun {
		verb = "would remove"
	}
	for _, dir := range dirs {
		due, err := prune.Due(dir, cutoff, flags.leftovers)
		keptLeftovers = keptLeftovers || errors.Is(err, prune.ErrOnlyCopy)
		if err != nil {
			warn(cmd, fmt.Errorf("kept %s: %w", filepath.Base(dir), err))
		}
		if !due {
			continue
		}
		if !flags.dryRun {
			if err := prune.Remove(dir); err != nil {
				failures = errors.Join(failures, err)
				continue
			}
		}
		removed++
		fmt.Fprintln(cmd.OutOrStdout(), verb, safetext.Escape(filepath.Base(dir)))
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s %d of %d runs in %s\n", verb, removed, len(dirs), safetext.Escape(folder))
	if keptLeftovers {
		sayOn(cmd)("--leftovers also removes the runs that hold an only copy")
	}
	return failures
}

func pruneAgentStates(cmd *cobra.Command) error {
	dirs, err := xdg.Find()
	if err != nil {
		return nil //nolint:nilerr // without a state folder there are none
	}
	count, err := workspace.RemoveStrayAgentStates(dirs.State)
	if count > 0 {
		sayOn(cmd)("removed the agent state of " + notice.Count(count, "run") + " with no record left")
	}
	return err
}

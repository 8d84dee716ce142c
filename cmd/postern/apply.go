//go:build linux

package main

import (
	"errors"
	"fmt"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/git/patch"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
)

func newApplyCommand() *cobra.Command {
	var ignored, checkOnly bool
	var target string
	cmd := &cobra.Command{
		Use:   "apply [RUN]",
		Short: "Apply a disposable run's changes to the workspace",
		Long: `Apply the patch that postern diff shows: all of it, or nothing. Your own edits
to other lines are kept. Nothing is written outside the workspace or into .git.

The exit status is 1 if the checkout has changed in a conflicting way.`,
	}
	cmd.Flags().BoolVar(&checkOnly, "check", false, "only tell whether it would apply")
	cmd.Flags().BoolVar(&ignored, "ignored", false, "include the files that git ignores")
	cmd.Flags().StringVar(&target, "to", "", "apply to this `DIR` instead of the run's workspace")
	return onRecord(cmd, func(rec record.Record) error {
		changes, err := openChanges(cmd, rec, ignored)
		if err != nil {
			return err
		}
		defer changes.Close()
		if !cmd.Flags().Changed("to") {
			target = rec.Workspace
			err = checkTarget(rec, cmd.Flags().NArg() > 0)
		}
		if err := errors.Join(err, rejectEmpty(cmd, "to")); err != nil {
			return err
		}
		// Stopping halfway would be neither all nor nothing.
		signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
		count, err := changes.Apply(target, checkOnly)
		if conflicts, ok := errors.AsType[patch.Conflicts](err); ok {
			cmd.PrintErrf("postern: %s\n%s\n", conflicts, conflictCure(changes, cmd.Flags().Args(), ignored))
			return exitStatus(1)
		}
		if err != nil {
			return err
		}
		verb := "changed"
		if checkOnly {
			verb = "would change"
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %s in %s\n", verb, notice.Count(uint64(count), "file"), safetext.Escape(target))
		return err
	})
}

// conflictCure says how to go on. Where a file's former content is lost, the
// patch starts from the user's edit, so setting that aside would not help.
func conflictCure(changes *workspace.Changes, run []string, ignored bool) string {
	diff := append([]string{"postern", "diff"}, run...)
	if ignored {
		diff = append(diff, "--ignored")
	}
	pick := "`" + safetext.Command(diff) + " | git apply --exclude=PATH`"
	if changes.Unsure.Count == 0 {
		return "Set your own edits aside and try again, or pick from the patch with " + pick
	}
	return "Take the other files with " + pick + "; one that you do not exclude loses your edit\nWith --disposable=copy you can edit while a task runs"
}

// checkTarget guards against two surprises: the latest run may be another
// project's, and a record from elsewhere may name any folder as its workspace.
func checkTarget(rec record.Record, named bool) error {
	dirs, dirsErr := xdg.Find()
	here, err := currentFolder()
	if err := errors.Join(dirsErr, err); err != nil {
		return err
	}
	own := filepath.Dir(rec.Dir) == dirs.Runs()
	if here == rec.Workspace || own && (named || hostpath.Within(here, rec.Workspace)) {
		return nil
	}
	return cure.With(fmt.Errorf("run %s was made in %s, and this is another folder", rec.ID, rec.Workspace),
		"Change to that one, or name the checkout with --to DIR")
}

func newDiscardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discard [RUN]",
		Short: "Free the space of a disposable run",
		Long:  "Remove the files that the task of a disposable run left, ignored ones too. The record and its patch stay.",
	}
	return onRecord(cmd, func(rec record.Record) error {
		// The latest run may be another project's, and what is discarded is gone.
		if here, _ := currentFolder(); cmd.Flags().NArg() == 0 && record.HoldsChanges(rec.Dir) && !hostpath.Within(here, rec.Workspace) {
			return cure.With(fmt.Errorf("the latest run was made in %s, and this is another folder", rec.Workspace),
				"Change to that one, or name the run: `postern discard %s`", rec.ID)
		}
		if err := workspace.Discard(rec); err != nil {
			return err
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "discarded the files of run %s\n", safetext.Escape(rec.ID))
		return err
	})
}

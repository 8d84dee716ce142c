//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/checkout"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/internal/tier"
)

// statusInterrupted is what a shell reports for a command that Ctrl-C ended.
const statusInterrupted = 130

type applyFlags struct {
	ignored, checkOnly bool
	to, branch         string
	only               []string
}

func newApplyCommand() *cobra.Command {
	var flags applyFlags
	cmd := &cobra.Command{
		Use:   "apply [RUN]",
		Short: "Apply a disposable run's changes to the workspace",
		Long: `Apply the patch that postern diff shows: all of it, or nothing. It is merged
with your own edits. No path outside the workspace or in .git is written.
--only takes a part, and leaves the rest for later. --branch takes the task's
commits instead, as a new branch, and changes none of your files.

The exit status is 1 if the checkout has changed in a conflicting way.`,
	}
	cmd.Flags().BoolVar(&flags.checkOnly, "check", false, "only tell whether it would apply")
	cmd.Flags().BoolVar(&flags.ignored, "ignored", false, "include the files that git ignores")
	cmd.Flags().StringVar(&flags.to, "to", "", "apply to this `DIR` instead of the run's workspace")
	cmd.Flags().StringArrayVar(&flags.only, "only", nil, "take only the changes at or under `PATH`; may be repeated")
	cmd.Flags().StringVar(&flags.branch, "branch", "", "take the task's commits as a new branch of this `NAME`, and leave the checkout alone")
	return onChanges(cmd, applying, func(rec record.Record) error { return apply(cmd, rec, flags) })
}

func apply(cmd *cobra.Command, rec record.Record, flags applyFlags) error {
	if err := rejectEmpty(cmd, "branch"); err != nil {
		return err
	}
	if flags.branch != "" && (flags.ignored || len(flags.only) > 0) {
		return errors.New("--branch takes whole commits, so it goes with neither --only nor --ignored")
	}
	changes, err := openChanges(cmd, rec, flags.ignored)
	if err != nil {
		return err
	}
	defer changes.Close()
	target, err := findTarget(cmd, rec, flags)
	if err != nil {
		return err
	}
	if target.Only, err = resolveOnly(flags.only, target.Dir); err != nil {
		return err
	}
	if later := workspace.Successor(rec.Dir); later != "" && workspace.IsPending(later) {
		target.Say("run " + workspace.Ref(later) + " went on with this one, and its later changes are not taken")
		if flags.branch == "" && !flags.checkOnly {
			target.Say("to apply that run later, first take this one back with " + takeBackCommand(rec, flags, changes))
		}
	}
	// The first signal has the apply undo itself. A second one kills it, and the next command does that.
	ctx, stop := tier.UntilSignalled()
	defer stop()
	context.AfterFunc(ctx, stop)
	if flags.branch != "" {
		return applyAsBranch(ctx, cmd, changes, target, flags.branch)
	}
	count, err := changes.Apply(ctx, target)
	if err != nil {
		return explainFailure(ctx, cmd, err, diffCommand(rec, flags), changes)
	}
	verb := "changed"
	if flags.checkOnly {
		verb = "would change"
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %s in %s\n", verb, notice.Count(uint64(count), "file"), safetext.Escape(target.Dir))
	if remainder, _ := workspace.Remainder(rec); remainder != "" && !flags.checkOnly {
		target.Say(fmt.Sprintf("the record keeps %s until `postern discard %s`", remainder, workspace.Ref(rec.Dir)))
	}
	return err
}

func applyAsBranch(ctx context.Context, cmd *cobra.Command, changes *workspace.Changes, target workspace.Target, name string) error {
	branch, err := changes.MakeBranch(ctx, target, name)
	if err != nil && ctx.Err() != nil {
		cure.Print(cmd.ErrOrStderr(), err)
		return exitStatus(statusInterrupted)
	} else if err != nil {
		return err
	}
	verb := "made"
	if target.CheckOnly {
		verb = "would make"
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s the branch %s at %.12s, with %s\n",
		verb, safetext.Escape(name), branch.Tip, notice.Count(branch.Commits, "new commit"))
	return err
}

// resolveOnly makes the paths of --only relative to the checkout. As in git, they
// start from the current folder if that is in the checkout, and otherwise from its top.
func resolveOnly(paths []string, dir string) (names []string, err error) {
	base, _ := currentFolder() // one that is gone is in no checkout
	if !hostpath.Within(base, dir) {
		base = dir
	}
	for _, path := range paths {
		if path == "" {
			return nil, errors.New("--only is empty")
		}
		full := filepath.Join(base, path)
		if filepath.IsAbs(path) {
			full = filepath.Clean(path)
		}
		if !hostpath.Within(full, dir) { // the user's name for the checkout may lead through a link
			full = filepath.Join(hostpath.Real(filepath.Dir(full)), filepath.Base(full))
		}
		name, err := filepath.Rel(dir, full)
		if err != nil || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("--only %s lies outside %s", path, dir)
		}
		names = append(names, name)
	}
	return names, nil
}

func diffCommand(rec record.Record, flags applyFlags) string {
	command := "postern diff " + workspace.Ref(rec.Dir)
	if flags.ignored {
		command += " --ignored"
	}
	return command
}

// takeBackCommand undoes an apply. Git would refuse the whole patch for a file that was not applied.
func takeBackCommand(rec record.Record, flags applyFlags, changes *workspace.Changes) string {
	command := diffCommand(rec, flags) + " | git apply -R"
	if len(flags.only) > 0 {
		return "`" + command + " --include=" + safetext.ShellWord(string(changes.Prefix)+"PATH") + "` for each file"
	}
	return "`" + command + "`"
}

// explainFailure says how to go on after a conflict, and gives that and an interruption their exit statuses.
func explainFailure(ctx context.Context, cmd *cobra.Command, err error, diff string, changes *workspace.Changes) error {
	_, isConflict := errors.AsType[checkout.Conflicts](err)
	// Git matches paths from the top of the repository, and silently takes a file that is named otherwise.
	path := safetext.ShellWord(string(changes.Prefix) + "PATH")
	pick := "`" + diff + " | git apply --exclude=" + path + "`"
	status := exitStatus(1)
	switch {
	case errors.Is(err, workspace.ErrApplied):
		err = cure.With(err, "Nothing was changed. To take a file again, use `%s | git apply --include=%s`", diff, path)
	case isConflict && changes.Unsure.Count > 0:
		// The patch starts from the user's edit, so setting that aside would not help.
		err = cure.With(err, "Take the other files with %s; one that you do not exclude loses your edit", pick)
		err = cure.With(err, "To merge by hand, find the task's versions in %s", safetext.Escape(changes.LeftDir()))
		err = cure.With(err, "With --disposable=copy you can edit while a task runs")
	case isConflict:
		err = cure.With(err, "Set your own edits aside and try again, take other files with --only PATH, or pick from the patch with %s", pick)
	case ctx.Err() != nil:
		status = statusInterrupted
	default:
		return err
	}
	cure.Print(cmd.ErrOrStderr(), err)
	return status
}

func findTarget(cmd *cobra.Command, rec record.Record, flags applyFlags) (workspace.Target, error) {
	target := workspace.Target{CheckOnly: flags.checkOnly, Say: sayOn(cmd)}
	dirs, err := xdg.Find()
	if err := errors.Join(err, rejectEmpty(cmd, "to")); err != nil {
		return target, err
	}
	target.StateDir = dirs.State
	if filepath.IsAbs(flags.to) {
		target.Dir = hostpath.Real(flags.to)
		return target, nil
	}
	here, err := currentFolder()
	if err != nil {
		return target, err
	}
	if flags.to != "" {
		target.Dir = hostpath.Real(here + "/" + flags.to)
		return target, nil
	}
	place := workspace.PlaceOf(rec)
	target.Dir = place.Path
	isOwn := filepath.Dir(rec.Dir) == dirs.Runs()
	isNamed := cmd.Flags().NArg() > 0
	switch {
	case place.IsLost():
		return target, cure.With(fmt.Errorf("run %s was made in %s, and that folder has been moved or replaced", rec.ID, place.Path),
			"Change to its new place, or name the checkout with --to DIR")
	case here == place.Path, isOwn && (isNamed || hostpath.Within(here, place.Path)):
		return target, nil
	}
	// The latest run may be another project's, and a record from elsewhere may name any folder as its workspace.
	return target, cure.With(fmt.Errorf("run %s was made in %s, and this is another folder", rec.ID, place.Path),
		"Change to that one, or name the checkout with --to DIR")
}

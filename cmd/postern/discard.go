//go:build linux

package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
)

func newDiscardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discard [RUN]",
		Short: "Remove the files that a run's task left",
		Long: `Remove the files that the task of a disposable run left, ignored ones too, and
its agent's state. If you name the run, also remove what was kept from its home,
as for any other run. The record and its patch stay.`,
	}
	return onChanges(cmd, discarding, func(rec record.Record) error {
		if err := discard(cmd, rec); err != nil {
			return err
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "discarded the files of run %s\n", safetext.Escape(rec.ID))
		return err
	})
}

func discard(cmd *cobra.Command, rec record.Record) error {
	isNamed := cmd.Flags().NArg() > 0
	hasKept := rec.State != record.Running && record.HoldsKeptFiles(rec.Dir)
	named := "`postern discard " + workspace.Ref(rec.Dir) + "`"
	// The latest run may be another project's, and what is discarded is gone.
	here, _ := currentFolder()
	place := workspace.PlaceOf(rec).Path
	if !isNamed && (record.HoldsChanges(rec.Dir) || rec.Disposable != "") && !hostpath.Within(here, place) {
		return cure.With(fmt.Errorf("the latest run was made in %s, and this is another folder", place),
			"Change to that one, or name the run: %s", named)
	}
	if hasKept && isNamed {
		if err := record.RemoveAll(filepath.Join(rec.Dir, record.KeptDir)); err != nil || rec.Disposable == "" {
			return err
		}
	} else if hasKept {
		sayOn(cmd)("what the task left in its home stays until " + named)
	}
	earlier := workspace.Predecessor(rec.Dir)
	if err := workspace.Discard(rec, func(err error) { warn(cmd, err) }); err != nil {
		return err
	}
	if earlier != "" && workspace.IsPending(earlier) && workspace.Successor(earlier) == "" {
		sayOn(cmd)("run " + workspace.Ref(earlier) + ", which this one resumed, still holds its own changes")
	}
	return removeAgentState(rec)
}

func removeAgentState(rec record.Record) error {
	dirs, err := xdg.Find()
	if err != nil {
		return nil //nolint:nilerr // without a state folder there is none
	}
	return workspace.AgentStateOf(dirs.State, rec.Dir, rec.ID).Remove()
}

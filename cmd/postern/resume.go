//go:build linux

package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/tier/run"
)

// findResumed turns the RUN of --resume into its record's folder, before the new run has a record that RUN could match.
func findResumed(cmd *cobra.Command, task *run.Task) error {
	if err := rejectEmpty(cmd, "resume"); err != nil || task.Resume == "" {
		return err
	}
	if strings.HasPrefix(task.Resume, "-") { // the next flag, or the "--" before the command
		return cure.With(errors.New("--resume names no run"), "Give one that `postern runs` lists, as in `postern run --resume RUN -- COMMAND`")
	}
	rec, err := findRecord([]string{task.Resume})
	if err != nil {
		return err
	}
	here, err := currentFolder()
	if err != nil {
		return err
	}
	method := workspace.Auto
	if workspace.Method(rec.Disposable) == workspace.Copy {
		method = workspace.Copy
	}
	task.Resume = rec.Dir
	task.Disposable = cmp.Or(task.Disposable, string(method))
	return workspace.CheckResumable(rec, here)
}

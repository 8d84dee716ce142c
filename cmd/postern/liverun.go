//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
)

// liveRunHelp explains the RUN argument of a command that acts on a live run.
const liveRunHelp = "RUN may be left out if only one run is live, or only one in the current folder."

var errNoLiveRun = errors.New("no run is live")

// chooseLiveRun returns the live run that an optional RUN argument names. It never
// guesses between runs, since what is done to the wrong one cannot be undone.
// usage shows where the command takes RUN, as in "postern allow RULE RUN".
func chooseLiveRun(args []string, usage string) (record.Record, error) {
	if len(args) > 0 {
		rec, err := findRecord(args)
		if err == nil && rec.State != record.Running {
			err = fmt.Errorf("run %s is %s; only a live run can do that", rec.ID, rec.State)
		}
		return rec, err
	}
	live, err := listLiveRuns()
	if err != nil {
		return record.Record{}, err
	}
	return chooseAmong(live, usage)
}

// chooseAmong returns the only run, or else the only one in the current folder.
func chooseAmong(live []record.Record, usage string) (record.Record, error) {
	switch len(live) {
	case 0:
		return record.Record{}, cure.With(errNoLiveRun, "For a run with --record, give its folder as RUN: %s", usage)
	case 1:
		return live[0], nil
	}
	if here := runsInCurrentFolder(live); len(here) == 1 {
		return here[0], nil
	}
	var lines []string
	for _, rec := range live {
		lines = append(lines, describeLiveRun(rec))
	}
	return record.Record{}, cure.With(fmt.Errorf("%d runs are live", len(live)), "Name one, as in `%s`:\n%s", usage, strings.Join(lines, "\n"))
}

// describeLiveRun says where a run is, since several often have the same command.
func describeLiveRun(rec record.Record) string {
	const longestCommand = 60
	place := safetext.Escape(cmp.Or(rec.Workspace, rec.Container.Name))
	command := safetext.Clip(safetext.Command(rec.Command), longestCommand)
	return safetext.Escape(rec.ID) + "  " + place + "  " + command
}

// runsInCurrentFolder returns the runs whose workspace is the current folder, or else those whose workspace holds it.
func runsInCurrentFolder(runs []record.Record) []record.Record {
	folder, err := currentFolder()
	if err != nil {
		return nil
	}
	exact := slices.DeleteFunc(slices.Clone(runs), func(rec record.Record) bool { return rec.Workspace != folder })
	if len(exact) > 0 {
		return exact
	}
	return slices.DeleteFunc(slices.Clone(runs), func(rec record.Record) bool {
		return rec.Workspace == "" || !hostpath.Within(folder, rec.Workspace)
	})
}

// listLiveRuns returns the user's live runs, oldest first. It cannot know those that were started with --record.
func listLiveRuns() ([]record.Record, error) {
	dirs, err := listRecordDirs()
	if err != nil {
		return nil, err
	}
	var live []record.Record
	for _, dir := range dirs {
		if !record.IsLive(dir) {
			continue
		}
		rec, err := record.Open(dir)
		if err == nil && rec.State == record.Running {
			live = append(live, rec)
		}
	}
	return live, nil
}

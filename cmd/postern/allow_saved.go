//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/postern/postern/internal/gateway/upstream"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
)

// storeHere returns the saved rules of the current folder's project.
func storeHere() (policy.Sources, policy.Store, error) {
	sources, err := sourcesHere()
	if err != nil {
		return sources, policy.Store{}, err
	}
	store, err := sources.Store()
	if err == nil && store.Project == "" {
		err = cure.With(policy.ErrNoProject, "Change to the project's folder first")
	}
	return sources, store, err
}

// saveHere is --save without a RUN. It never saves for another project than the current folder's, if that has one.
func (a *allowCommand) saveHere() error {
	live, err := listLiveRuns()
	if err != nil {
		return err
	}
	sources, store, err := storeHere()
	candidates := live
	switch {
	case errors.Is(err, policy.ErrNoProject) && len(live) > 0:
	case err != nil:
		return err
	default:
		candidates = slices.DeleteFunc(slices.Clone(live), func(rec record.Record) bool {
			return rec.Workspace == "" || project.Find(rec.Workspace, sources.Dirs.Home).Root != store.Project
		})
	}
	if len(live) == 0 {
		return a.saveWithoutRun(sources, store, "")
	}
	if len(candidates) == 0 {
		return a.saveWithoutRun(sources, store,
			"No live run has changed, since none has its workspace there. To change one, name it: postern allow --save RULE RUN\n")
	}
	rec, err := chooseAmong(candidates, "postern allow --save RULE RUN")
	if err != nil {
		return err
	}
	err = a.applyTo(rec)
	if errors.Is(err, control.ErrOldRun) && store.Project != "" {
		return a.saveWithoutRun(sources, store, fmt.Sprintf(
			"Run %s has not changed, since an older Postern started it. It takes one rule at a time: postern allow RULE\n", safetext.Escape(rec.ID)))
	}
	return err
}

// saveWithoutRun checks the additions against the policy that a run without flags would have.
func (a *allowCommand) saveWithoutRun(sources policy.Sources, store policy.Store, remark string) error {
	p, err := policy.Load(sources)
	if err == nil {
		p, err = p.With(a.additions...)
	}
	if err != nil {
		return err
	}
	rules, err := p.Ruleset(false)
	if err != nil {
		return err
	}
	if err := store.Add(a.Context(), a.additions); err != nil {
		return err
	}
	text := fmt.Sprintf("Saved for the project %s, from its next run on.\n", safetext.ShellWord(store.Project))
	forecast := session.NewForecast(rules, upstream.Find(p.Network.UpstreamProxy, os.Getenv))
	forecast.Save = true
	return a.report(text+remark, forecast.Warnings(a.Context(), a.additions))
}

// listSaved prints each rule as the arguments that --forget takes.
func (a *allowCommand) listSaved() error {
	_, store, err := storeHere()
	if err != nil {
		return err
	}
	saved, err := store.Read()
	if err != nil {
		return err
	}
	if len(saved) == 0 && !a.asJSON {
		fmt.Fprintf(a.ErrOrStderr(), "Nothing is saved for the project %s.\n", safetext.ShellWord(store.Project))
	}
	for _, addition := range saved {
		if a.asJSON {
			err = printJSON(a.OutOrStdout(), addition)
		} else {
			_, err = fmt.Fprintln(a.OutOrStdout(), addition)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *allowCommand) forgetSaved() error {
	_, store, err := storeHere()
	if err != nil {
		return err
	}
	if err := store.Remove(a.Context(), a.additions); err != nil {
		return err
	}
	text := fmt.Sprintf("Removed from the project %s. A run that is live keeps it until it ends.\n", safetext.ShellWord(store.Project))
	return a.report(text, nil)
}

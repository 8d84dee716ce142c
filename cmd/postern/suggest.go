//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/policy/suggest"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/ruleset"
)

func newSuggestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "suggest [RUN]",
		Short: "Print a policy for the hosts that a run needed",
		Long: `Print the smallest policy that covers a run: the rules that it used, and a new
one for each public host that was refused, or under --audit would have been.
The task chose those hosts, so read them before you trust the file.

` + runHelp,
		Example: `  postern run --audit -- make test
  postern suggest > postern.yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			rec, err := findRecord(args)
			if err != nil {
				return err
			}
			ran, err := finalPolicy(rec)
			if err != nil {
				return fmt.Errorf("the policy in the record %s is damaged: %w", rec.Dir, err)
			}
			suggestion, err := suggest.New(ran)
			if err != nil {
				return err
			}
			for _, question := range rec.Questions {
				if question.Answer == record.AnswerNo {
					suggestion.Decline(question.Host)
				}
			}
			for e, err := range record.Events(rec.Dir) {
				if err != nil {
					return err
				}
				suggestion.Add(e)
			}
			presets, err := presetsOf(rec, ran)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(suggestion.YAML(rec.ID, presets))
			return err
		},
	}
}

// finalPolicy returns the policy that a run started with, and the rules that were added to it.
func finalPolicy(rec record.Record) (policy.Policy, error) {
	var ran policy.Policy
	if err := json.Unmarshal(rec.Policy, &ran); err != nil {
		return ran, err
	}
	for _, amendment := range rec.Amendments {
		rule, err := policy.ParseRule(amendment.Allow)
		if err != nil {
			return ran, err
		}
		ran.Merge(policy.Policy{Network: policy.Network{Allow: []ruleset.Rule{rule}}})
	}
	for _, port := range rec.OpenedPorts {
		opened := policy.Network{HostPorts: []uint16{port.Host}}
		if port.Box != 0 {
			opened = policy.Network{Publish: []policy.Publish{{Host: port.Host, Box: port.Box}}}
		}
		ran.Merge(policy.Policy{Network: opened})
	}
	return ran, nil
}

// presetsOf returns what a run's presets grant now. The rules of one that
// fails here are missing from that, and so are suggested one by one.
func presetsOf(rec record.Record, ran policy.Policy) (policy.Policy, error) {
	here, err := sourcesHere()
	if err != nil {
		return policy.Policy{}, err
	}
	var writable []string
	if rec.Workspace != "" {
		there := here
		there.Workspace = rec.Workspace
		writable = there.Writable(ran)
	}
	here.Preset = func(name string, reach []string) (policy.Policy, error) {
		return preset.Load(name, slices.Concat(reach, writable))
	}
	var granted policy.Policy
	for _, name := range ran.Presets {
		if p, err := here.LoadPresets(name); err == nil {
			granted.Merge(p)
		}
	}
	return granted, nil
}

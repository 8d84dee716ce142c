//go:build linux

package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
)

func newPresetsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "presets [NAME]",
		Short: "List the presets, or show what one grants",
		Long: `List the presets, or explain one and show what it grants on this machine.
A package preset asks your own tool which registries it uses.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(preset.Names(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return listPresets(cmd.OutOrStdout())
			}
			return showPreset(cmd.OutOrStdout(), strings.ToLower(args[0]))
		},
	}
}

func listPresets(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, name := range preset.Names() {
		description, err := preset.Describe(name)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%s\n", name, description.Summary)
	}
	return table.Flush()
}

func showPreset(out io.Writer, name string) error {
	description, err := preset.Describe(name)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, strings.TrimSpace(fmt.Sprintf("%s: %s\n\n%s", name, description.Summary, description.Details)))
	sources, err := sourcesHere()
	if err != nil {
		return err
	}
	granted, err := preset.Load(name, sources.Writable(policy.Policy{}))
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "\nHere it grants:")
	for _, line := range granted.Grants() {
		fmt.Fprintln(out, " ", safetext.Escape(line))
	}
	for _, path := range slices.Sorted(maps.Keys(granted.HomeFiles)) {
		if content := strings.TrimSpace(string(granted.HomeFiles[path])); content != "" {
			fmt.Fprintf(out, "\nIn the box, ~/%s holds:\n  %s\n", path, strings.ReplaceAll(safetext.EscapeLines(content), "\n", "\n  "))
		}
	}
	return nil
}

// sourcesHere returns the sources of policy for the current folder, without flags.
func sourcesHere() (policy.Sources, error) {
	dirs, err := xdg.Find()
	if err != nil {
		return policy.Sources{}, err
	}
	workspace, err := currentFolder()
	return policy.Sources{Dirs: dirs, Workspace: workspace, Preset: preset.Load}, err
}

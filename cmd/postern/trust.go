//go:build linux

package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
)

func newTrustCommand() *cobra.Command {
	var yes, forget bool
	cmd := &cobra.Command{
		Use:   "trust [FILE]",
		Short: "Approve a policy file that a task could have written",
		Long: `Show what a policy file grants and pin its content. A file in the current
folder or under a write grant counts only while it matches its pin. FILE is
./` + policy.ProjectFile + ` unless given. On a terminal, trust asks first.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dirs, err := xdg.Find()
			if err != nil {
				return err
			}
			path := append(args, policy.ProjectFile)[0]
			if forget {
				return policy.Forget(path, dirs)
			}
			file, err := policy.ReadFile(path)
			if err != nil {
				return err
			}
			if err := file.CheckProjectKeys(dirs); err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			fmt.Fprintf(out, "%s grants:\n", safetext.Escape(file.Path))
			grants := file.Policy.Grants()
			if len(grants) == 0 {
				grants = []string{"nothing"}
			}
			for _, line := range grants {
				fmt.Fprintln(out, " ", safetext.Escape(line))
			}
			if !yes && term.IsTerminal(int(os.Stdin.Fd())) && !confirm("Trust it?") {
				fmt.Fprintln(out, "Not trusted.")
				return exitStatus(1)
			}
			if err := file.Trust(dirs); err != nil {
				return fmt.Errorf("cannot store the trust pin: %w", err)
			}
			fmt.Fprintln(out, "Trusted, until it changes.")
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&forget, "forget", false, "remove the pin instead")
	return cmd
}

func confirm(question string) bool {
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

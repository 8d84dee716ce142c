//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

func newDenyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "deny HOST[,HOST...] [RUN]",
		Short: "Say no to a connection that waits for your answer",
		Long: `Answer no to the open questions about a host, in one run or in all live runs.
HOST is written as for --deny, so it may have a port or a wildcard. The run
does not ask about that host and port again, but allow can still open them.

This adds no deny rule, and takes back nothing that is allowed.`,
		Example: "  postern deny telemetry.example.com",
		Args:    cobra.RangeArgs(1, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeRun(cmd, args[1:], prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			var patterns []ruleset.Pattern
			for text := range strings.SplitSeq(args[0], ",") {
				pattern, err := ruleset.ParsePattern(strings.TrimSpace(text))
				if err != nil {
					return fmt.Errorf("%.100q: %w", text, err)
				}
				patterns = append(patterns, pattern)
			}
			questions, err := listQuestions(cmd, args[1:], "postern deny HOST RUN")
			if err != nil {
				return err
			}
			return denyCovered(cmd.OutOrStdout(), questions, patterns)
		},
	}
}

// denyCovered says no to each question that a pattern covers. A pattern that covers none is an error, which stops no other.
func denyCovered(out io.Writer, questions []pendingQuestion, patterns []ruleset.Pattern) error {
	var failures []error
	denied := make(map[int]bool)
	for _, pattern := range patterns {
		coversAny := false
		for i, q := range questions {
			target, _ := ruleset.ParseTarget(q.Destination(), 0) // no pattern covers the zero target
			if !pattern.Covers(target) {
				continue
			}
			coversAny = true
			if !denied[i] {
				denied[i] = true
				failures = append(failures, deny(out, q))
			}
		}
		if !coversAny {
			failures = append(failures, cure.With(fmt.Errorf("no question about %s is open", pattern),
				"`postern pending` lists the open ones. To close a host that is allowed, start a new run with --deny"))
		}
	}
	return errors.Join(failures...)
}

func deny(out io.Writer, q pendingQuestion) error {
	if _, err := ask.Answer.Call(q.Run, ask.Reply{ID: q.ID, Answer: record.AnswerNo}); err != nil {
		return fmt.Errorf("%s: %w", q.Destination(), err)
	}
	_, err := fmt.Fprintf(out, "Run %s refuses %s, and will not ask about it again.\n", safetext.Escape(q.Run), safetext.Escape(q.Destination()))
	return err
}

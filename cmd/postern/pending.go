//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/safetext"
)

// pendingQuestion is one line of `pending --json`.
type pendingQuestion struct {
	Run string `json:"run"`
	ask.Question
	// ref is what a command takes as RUN.
	ref string
}

func newPendingCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "pending [RUN]",
		Short: "List the connections that wait for your answer",
		Long: `List the open questions of a run with --ask, or of all live runs. Answer one
with allow or deny.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			questions, err := listQuestions(cmd, args, "postern pending RUN")
			if err != nil {
				return err
			}
			if len(questions) == 0 && !asJSON {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "No question is open.")
				return err
			}
			for _, q := range questions {
				if asJSON {
					err = printJSON(cmd.OutOrStdout(), q)
				} else {
					err = printQuestion(cmd.OutOrStdout(), q)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each question")
	return cmd
}

// listQuestions returns the open questions of the run that args names, or else of all live runs.
func listQuestions(cmd *cobra.Command, args []string, usage string) ([]pendingQuestion, error) {
	if len(args) > 0 {
		rec, err := chooseLiveRun(args, usage)
		if err != nil {
			return nil, err
		}
		return questionsOf(rec, args[0])
	}
	live, err := listLiveRuns()
	var all []pendingQuestion
	for _, rec := range live {
		questions, err := questionsOf(rec, rec.ID)
		if err != nil && record.IsLive(rec.Dir) { // else it has just ended
			warn(cmd, err)
		}
		all = append(all, questions...)
	}
	return all, err
}

func questionsOf(rec record.Record, ref string) ([]pendingQuestion, error) {
	open, err := ask.List.Call(rec.ID, struct{}{})
	if errors.Is(err, control.ErrOldRun) { // such a run cannot ask
		return nil, nil
	}
	var questions []pendingQuestion
	for _, q := range open {
		questions = append(questions, pendingQuestion{Run: rec.ID, Question: q, ref: ref})
	}
	return questions, err
}

func printQuestion(out io.Writer, q pendingQuestion) error {
	state := "waits"
	if q.Waiting == 0 {
		state = "has stopped waiting"
	}
	left := max(time.Until(q.Deadline), 0).Round(time.Second)
	text := fmt.Sprintf("%s, %s left\n  program: %s, which %s\n", safetext.Escape(q.Destination()), left, q.Who(), state)
	if request := q.Request(); request != "" {
		text += "  request: " + request + "\n"
	}
	allow := []string{"postern", "allow", q.Rule, q.ref}
	if q.Tool != "" {
		allow = append(allow, "--tool", q.Tool)
	}
	text += "  yes:     " + safetext.Command(allow) + "\n"
	text += "           That allows " + q.Scope() + ".\n"
	text += "  no:      " + safetext.Command([]string{"postern", "deny", q.Destination(), q.ref}) + "\n"
	_, err := io.WriteString(out, text)
	return err
}

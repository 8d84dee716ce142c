package forge

import (
	"fmt"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect/forge/receivepack"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// This file has the lines that git prints, after "remote:", about a refused push.

const nothingPushed = "postern: nothing was pushed. This task runs in a Postern sandbox, which limits where it can push.\n"

// branchAdvice gives the commands that push the same commit to a branch that is allowed, or "".
// They make a new branch, since renaming the current one could take away the user's main.
func branchAdvice(command receivepack.Command, limits ruleset.Git) string {
	name, isBranch := strings.CutPrefix(command.Ref, "refs/heads/")
	if !isBranch || command.Deletes {
		return ""
	}
	for _, pattern := range limits.Push {
		other := strings.Replace(pattern, "**", name, 1)
		other = strings.Replace(other, "*", strings.ReplaceAll(name, "/", "-"), 1)
		other = strings.TrimPrefix(other, "refs/heads/")
		// A branch that is listed by its whole name has a purpose of its own, and git takes "-x" for a flag.
		if strings.Contains(pattern, "*") && !strings.HasPrefix(other, "-") && limits.AllowsRef("refs/heads/"+other) {
			const format = "postern: To push to origin under a name that is allowed:\n" +
				"postern:   git switch -c %[1]s %.12[2]s && git push -u origin %[1]s\n"
			return fmt.Sprintf(format, safetext.ShellWord(other), command.To)
		}
	}
	return ""
}

func ruleAdvice(x *proxy.Exchange, host ruleset.Pattern, refusal *proxy.Refusal) string {
	fix := notice.ForgeFix(event.Event{Reason: refusal.Reason, Rule: host.String(), Path: x.Path, Detail: refusal.Detail})
	return "postern: Retrying will not help. To allow this push in the next run, the user can\npostern:   " + fix + "\n"
}

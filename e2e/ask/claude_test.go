package ask

import (
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/agents/standin"
)

// pastTheDialogs starts Claude Code as if the user had answered its first questions, about the folder and the key.
const pastTheDialogs = `cat >"${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json" <<EOF
{"hasCompletedOnboarding": true, "projects": {"$PWD": {"hasTrustDialogAccepted": true}},
 "customApiKeyResponses": {"approved": ["$(printf %s "$ANTHROPIC_API_KEY" | tail -c 20)"]}}
EOF
exec claude "$@"`

func TestClaudeCodesToolCallWaitsForAKeyInWatch(t *testing.T) {
	u := newUser(t)
	claude := standin.NewClaude(t, u.Net)
	site := u.Web("new.test", nil)
	claude.Script(standin.Bash("curl -sS https://new.test/page"))
	u.Write("past-the-dialogs.sh", pastTheDialogs)
	watch := u.Tmux("postern watch", 100, 30)
	agent := u.Tmux("postern run --ask --ask-timeout=10m "+strings.Join(claude.Flags, " ")+" -- sh past-the-dialogs.sh --permission-mode=acceptEdits --allowedTools=Bash fetch; echo left with $?", 100, 30)

	agent.Await("fetch")
	u.await("new.test:443", 1)
	if screen := agent.Screen(); strings.Contains(screen, "postern:") || len(site.Requests()) > 0 {
		t.Errorf("before the answer, the server has %q, and the agent shows:\n%s", site.Requests(), screen)
	}
	watch.Await("1 question", "curl")
	watch.Choose("new.test:443")
	watch.Await("Press a to allow new.test on ports 80 and 443.")
	watch.Press("a")
	agent.Await(standin.Reply)
	if got := site.Requests(); !slices.Equal(got, []string{"GET new.test/page"}) || !strings.Contains(claude.Heard(), hello) {
		t.Errorf("the server got %q, and the model heard of the page: %t", got, strings.Contains(claude.Heard(), hello))
	}
	agent.Press("/exit")
	agent.Await("❯", "/exit")
	agent.Press("Enter")
	agent.Await("asked, and allowed for this run: new.test:443", "left with 0")
	u.wantAnswers("new.test:443 run")
	u.Events().WantNoDenial(t)
}

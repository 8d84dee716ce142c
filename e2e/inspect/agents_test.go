package inspect

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

const onlyGoodModels = `models: {endpoints: [
  {host: api.anthropic.com, allow: ["claude-*"]}, {host: api.openai.com, allow: ["gpt-*"]}, {host: generativelanguage.googleapis.com, allow: ["gemini-*"]}]}`

func TestOfficialSDKs(t *testing.T) {
	t.Parallel()
	for api, model := range map[string]string{"anthropic": "claude-x", "chat": "gpt-x", "responses": "gpt-x", "gemini": "gemini-x"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			servers := newProviders(n)
			n.Policy(onlyGoodModels)
			flags := []string{"--preset=anthropic,openai,gemini", "--quiet", withAgents(t, n)}
			n.Boxed("sdks "+api+" "+model, flags...).Want(0, "stand-in reply")
			n.Events().WantNoDenial(t)
			if used := n.Events().Like(event.Event{Model: model}).Sum(); used.Count != 1 || used.Tokens != (event.Tokens{Input: 8, CacheRead: 3, Output: 7}) {
				t.Errorf("recorded %+v", used)
			}
			n.Boxed("sdks "+api+" other", flags...).Want(1, "no rule allows the model other")
			if refused := n.Events().Like(event.Event{Reason: event.Model, Model: "other"}).Sum().Count; refused != 1 || len(servers.requests()) != 1 {
				t.Errorf("the SDK tried %d times, or the server saw it", refused)
			}
		})
	}
}

func TestRealAgents(t *testing.T) {
	t.Parallel()
	for preset, c := range map[string]struct{ turn, state string }{
		"claude-code": {"claude -p hi", "~/.claude/projects"},
		"codex":       {"codex exec --skip-git-repo-check hi", "~/.codex/sessions"},
	} {
		t.Run(preset, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			servers := newProviders(n)
			flags := []string{"--preset", preset, "--quiet", withAgents(t, n)}
			n.Boxed(c.turn+"; grep -rs REAL''SECRET ~ /tmp /proc/[0-9]*/environ || true", flags...).Want(0, "stand-in reply").Without("REALSECRET")
			events := n.Events()
			if events.Sum().Tokens.Output == 0 || len(servers.requests()) == 0 {
				t.Errorf("recorded %+v", events)
			}
			for _, e := range events.Like(event.Event{Verdict: event.Deny, Proto: event.HTTP}) {
				t.Errorf("refused %+v", e)
			}

			n.Policy("presets: [anthropic, openai, gemini]\n" + onlyGoodModels)
			n.Boxed("test -d "+c.state+"; "+c.turn+" --model other", flags...).Want(1, "no rule allows the model other")
			if refused := n.Events().Like(event.Event{Reason: event.Model}).Sum().Count; refused > 2 {
				t.Errorf("the agent tried %d times", refused)
			}
		})
	}
}

func TestLoginInsideTheBox(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	site := n.Web("api.anthropic.com", standIn("own-login"))
	const ask = `curl -sS https://api.anthropic.com/v1/messages -H "Authorization: Bearer $(cat $CLAUDE_CONFIG_DIR/login)" --json `
	n.Boxed("echo own-login >$CLAUDE_CONFIG_DIR/login", "--preset", "claude-code").Want(0)
	n.Boxed(ask+`'{"model":"m"}'; `+ask+`'{"model":"m","mcp_servers":[{}]}'`, "--preset", "claude-code").Want(0, "stand-in reply", "[hosted_tool]")
	n.Postern("status").Want(0, "the box holds the credential", "source code could go to the models at api.anthropic.com")
	if requests := site.Requests(); len(requests) != 1 {
		t.Errorf("the server saw %q", requests)
	}
}

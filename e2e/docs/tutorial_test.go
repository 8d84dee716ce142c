package docs

import (
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
)

const (
	apiKey      = "sk-ant-api03-REALSECRETREALSECRETREALSECRET-AA"
	examplePage = "<html><title>Example Domain</title></html>\n"
)

// TestTutorial follows the tutorial with the real Claude Code, against a mock of its model.
func TestTutorial(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	installClaudeCode(t, n)
	n.Env = append(n.Env, "ANTHROPIC_API_KEY="+apiKey)
	n.Write("~/.ssh/id_ed25519", "a private key\n")
	n.Write("~/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n")
	model := &mockModel{key: apiKey, command: "curl -sS -o page.html https://example.com/"}
	n.Web("api.anthropic.com", model)
	site := n.Web("example.com", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, examplePage)
	}))

	n.FollowPage("docs/tutorial.md")

	if requests := site.Requests(); !slices.Equal(requests, []string{"GET example.com/"}) {
		t.Errorf("only the last run may reach example.com, but it got %q", requests)
	}
	if page := n.Read("page.html"); page != examplePage {
		t.Errorf("the applied page is %q", page)
	}
	results := model.toolResults()
	if len(results) != 2 {
		t.Fatalf("the agent should run the command twice, but reported %+v", results)
	}
	if refused := results[0]; !refused.IsError || !strings.Contains(string(refused.Content), "Could not resolve host") {
		t.Errorf("without a rule, the agent reported %s", refused.Content)
	}
	if allowed := results[1]; allowed.IsError {
		t.Errorf("with a rule, the agent reported %s", allowed.Content)
	}
}

// installClaudeCode puts what scripts/needs/inspect.sh installed in the user's home, and on PATH.
// Postern must then show it to the box without a grant, as the tutorial gives none.
func installClaudeCode(t *testing.T, n *testnet.Net) {
	t.Helper()
	source := filepath.Join(testnet.Checkout(t), ".tools/agents/node_modules/@anthropic-ai/claude-code/bin/claude.exe")
	program := n.Write("~/.local/bin/claude", "")
	if err := unix.Mount(source, program, "", unix.MS_BIND, ""); err != nil {
		t.Fatalf("run `make needs` first: %v", err)
	}
	n.Env = append(n.Env, "PATH="+filepath.Dir(program)+":"+filepath.Dir(testnet.Binary())+":/usr/bin:/bin")
}

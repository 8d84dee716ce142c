package inspect

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"

	"github.com/postern/postern/e2e/testnet"
)

func TestCodexAtATerminal(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{openAIKey: "stand-in", "": "ChatGPT"} {
		n := testnet.New(t)
		n.Web("api.openai.com", standIn(openAIKey))
		n.Env = append(n.Env, "TERM=xterm-256color", "OPENAI_API_KEY="+key)
		master, terminal, err := pty.Open()
		testnet.Must(t, err)
		var screen testnet.Buffer
		t.Cleanup(func() {
			terminal.Close()
			if master.Close(); t.Failed() {
				t.Logf("the screen: %q", screen.String())
			}
		})
		testnet.Must(t, pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 120}))
		testnet.Must(t, terminal.Chown(testnet.UID, testnet.GID))
		cmd := n.BoxedCommand("codex hi", "--preset=codex", withAgents(t, n))
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = terminal, terminal, terminal, true
		n.Host.Start(cmd)
		go func() { _, _ = io.Copy(&screen, master) }()
		testnet.Eventually(t, want, func() bool { return strings.Contains(screen.String(), want) })
	}
}

func TestCodexRunsACommandInItsOwnSandbox(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Env = append(n.Env, "OPENAI_API_KEY="+openAIKey)
	var asked atomic.Bool
	n.Web("api.openai.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Swap(true) {
			standIn(openAIKey).ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		const call = `{"type":"function_call","call_id":"c1","name":"exec_command","arguments":"{\"cmd\":\"echo made $((6*7)) >made\"}"}`
		events := streams["/responses"]
		fmt.Fprintf(w, "data: {\"type\":\"response.output_item.done\",\"item\":%s}\n\ndata: %s\n\n", call, events[len(events)-1])
	}))
	n.Boxed("git init -q; codex exec -s workspace-write hi; cat made; ! touch /etc/new", "--preset=codex", "--fail-on-deny", withAgents(t, n)).Want(0, "stand-in reply", "made 42")
}

func TestCodexSettingsBesideTheHostsFiles(t *testing.T) {
	t.Parallel()
	for change, want := range map[string]string{
		"mv /etc/resolv.conf /run; ln -s /run/resolv.conf /etc":         "CODEX_API_KEY",
		"mkdir /etc/codex; echo required >/etc/codex/requirements.toml": "required",
		"mkdir /etc/codex; echo administered >/etc/codex/config.toml":   "administered",
	} {
		n := testnet.New(t)
		n.Env = append(n.Env, "OPENAI_API_KEY="+openAIKey)
		cmd := n.Command("unshare", "-m", "sh", "-ec", `mount -t tmpfs x /run; mkdir /run/etc
			cp -a /etc/passwd /etc/group /etc/resolv.conf /etc/nsswitch.conf /etc/alternatives /etc/ld.so.cache /run/etc; mount --bind /run/etc /etc; `+change+`
			setpriv --reuid tester --regid tester --clear-groups postern run --preset codex -- sh -c 'cat /etc/resolv.conf /etc/codex/*'`)
		cmd.SysProcAttr.Credential = nil
		n.Run(cmd).Want(0, "nameserver 192.0.0.1", want)
	}
}

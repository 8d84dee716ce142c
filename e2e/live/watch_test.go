package live

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestWatchAllowsARefusal(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("once.test", nil)
	n.Web("always.test", nil)
	w := n.Tmux("before=$(stty -g); postern watch; echo left with $?; [ $before = $(stty -g) ] && echo restored", 100, 30)
	w.Await("No run is live")
	task := start(n, "curl -s never.test || true\n"+retry("https://once.test")+retry("https://always.test")+await("done"), "--deny", "never.test")

	w.Await("1 live run", "never.test", "deny_rule", "once.test", "not_allowed", "curl")
	w.Press("a")
	w.Await("Choose a row first")
	w.Choose("once.test")
	w.Do("set-buffer", "a pasted text")
	w.Do("paste-buffer", "-p")
	w.Press("d")
	w.Await("does nothing for this row")
	n.Postern("status").Want(0).Without("added")
	w.Press("a")
	w.Await("once.test is allowed for this run", "now allowed")
	w.Choose("always.test")
	w.Press("s")
	w.Await("always.test is allowed for this project", "BUSIEST HOSTS", "always.test:443")
	n.Postern("allow", "--list").Want(0, "always.test").Without("once.test")
	n.Postern("log").Want(0, "rule added with postern watch")

	n.Write("done", "")
	task.Wait().Want(0, "hello from once.test", "hello from always.test")
	w.Await("0 live runs", "exit 0")
	w.Press("q")
	if screen := w.Await("left with 0", "restored"); strings.Contains(screen, "REFUSED") {
		t.Errorf("the view is still on show:\n%s", screen)
	}
}

func TestWatchFitsItsWindowAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	long := "github.com." + strings.Repeat("a", 60) + ".elsewhere.test"
	task := start(n, `odd=$(printf './\033]2;x\007\033[2J日本\nfake'); cp /usr/bin/curl "$odd"
		for i in $(seq 30); do curl -s host$i.test || true; done
		"$odd" -s `+long+" || true\n"+await("done"), "--quiet")
	w := n.Tmux("postern watch", 160, 40)
	w.Choose(long)
	w.Await(`\x1b]2;x\a\x1b[2J日本\nfake`)
	if title := w.Do("display-message", "-p", "#{pane_title}"); title == "x\n" {
		t.Error("the task set the window's title")
	}
	w.Resize(40, 10)
	w.Await("▸ …", ".elsewhere.test", "a allow  s save", "more")
	w.Resize(20, 5)
	w.Await("too")
	w.Press("a")
	w.Resize(80, 24)
	w.Await("▸ …", "a allow")
	w.Press("PageDown", "PageDown", "PageDown", "PageDown")
	w.Await("▸ host1.test", "↑ ")
	n.Postern("status").Want(0).Without("added")

	testnet.Must(t, task.Cmd.Process.Signal(syscall.SIGSTOP))
	w.Await("no answer")
	w.Press("Up")
	w.Await("▸ host2.test")
	testnet.Must(t, task.Cmd.Process.Signal(syscall.SIGCONT))
	n.Write("done", "")
	task.Wait().Want(0)
}

func TestWatchShowsADownloadThatGoesOn(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	endless := func(size int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(make([]byte, size))
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}
	n.Web("relayed.test", endless(3_110_000))
	n.Web("inspected.test", endless(5_110_000))
	n.Write("~/policy.yaml", "network:\n  allow: [relayed.test, {host: inspected.test, inspect: true}]\n")
	task := start(n, "for h in relayed inspected; do curl -so /dev/null https://$h.test & done\n"+await("done"), "--policy", n.Path("~/policy.yaml"))
	w := n.Tmux("postern watch", 120, 30)
	megabytes := []string{" 3.1", " 5.1", " 8.2"} // TLS adds to the next digit
	w.Await(megabytes...)
	n.Write("done", "")
	task.Wait().Want(0)
	w.Await(append(megabytes, "exit 0")...)
}

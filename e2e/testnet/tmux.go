package testnet

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"
)

// Window is a terminal of tmux's, with one shell script in it.
type Window struct {
	n      *Net
	socket string
}

// Tmux runs a script as User in a window of that size. The window stays when the script ends.
func (n *Net) Tmux(script string, width, height int) *Window {
	n.tb.Helper()
	w := &Window{n: n, socket: n.Path("~/.tmux-" + rand.Text()[:6])}
	server := n.Host.Start(n.Command("tmux", "-u", "-f", "/dev/null", "-S", w.socket, "-D"))
	n.tb.Cleanup(func() { n.Run(n.Command("tmux", "-S", w.socket, "kill-server")) })
	Eventually(n.tb, "tmux to listen", func() bool {
		return server.hasEnded() || n.Run(n.Command("tmux", "-N", "-S", w.socket, "set", "-g", "status", "off")).Status == 0
	})
	w.Do("new-session", "-d", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height), "-c", n.Workspace, "sh", "-c", script+"; exec cat")
	return w
}

// Do runs a command of tmux's, and returns its output.
func (w *Window) Do(args ...string) string {
	w.n.tb.Helper()
	return w.n.Run(w.n.Command("tmux", append([]string{"-u", "-N", "-S", w.socket}, args...)...)).Want(0).Stdout
}

// Press sends keys by their names in tmux, such as "a", "Down" or "C-c".
func (w *Window) Press(keys ...string) {
	w.n.tb.Helper()
	w.Do(append([]string{"send-keys"}, keys...)...)
}

// Resize gives the window another size.
func (w *Window) Resize(width, height int) {
	w.n.tb.Helper()
	w.Do("resize-window", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height))
}

// Screen returns the text that the window shows.
func (w *Window) Screen() string {
	w.n.tb.Helper()
	return w.Do("capture-pane", "-p")
}

// Await returns the screen once it shows all the texts at once.
func (w *Window) Await(texts ...string) string {
	w.n.tb.Helper()
	deadline := time.Now().Add(patience)
	for {
		screen := w.Screen()
		missing := ""
		for _, text := range texts {
			if !strings.Contains(screen, text) {
				missing = text
			}
		}
		if missing == "" {
			return screen
		}
		if time.Now().After(deadline) {
			w.n.tb.Fatalf("the window does not show %q:\n%s", missing, screen)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Choose puts the cursor of `postern watch` on the row that starts with text, and waits until the row takes a key.
func (w *Window) Choose(text string) {
	w.n.tb.Helper()
	w.Await(text)
	w.Press("Home")
	Eventually(w.n.tb, "the cursor to reach "+text, func() bool {
		before := w.chosenRow()
		if strings.HasPrefix(before, text) {
			return true
		}
		w.Press("Down")
		Eventually(w.n.tb, "the cursor to leave "+before, func() bool { return w.chosenRow() != before })
		return false
	})
	w.Await("▸ "+text, "s allow and save")
}

// chosenRow returns the first column of the row that has the cursor.
func (w *Window) chosenRow() string {
	_, row, _ := strings.Cut(w.Await("▸ "), "▸ ")
	first, _, _ := strings.Cut(row, "  ")
	return first
}

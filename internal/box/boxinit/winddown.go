package boxinit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// settleTime is for what ends by itself just after the main process, such as a `tee` of its output.
	settleTime = time.Second
	// termTime is how long a process has to act on SIGTERM.
	termTime = 5 * time.Second
	maxLeft  = 20
)

// windDown ends what the main process has left running. Init ends as soon as nothing is, and this with it.
func (c *children) windDown() {
	time.Sleep(settleTime)
	c.mu.Lock()
	c.last.Left = otherPrograms()
	c.mu.Unlock()
	c.signal(unix.SIGTERM)
	c.signal(unix.SIGCONT) // a stopped process would not act on it
	time.Sleep(termTime)
	c.signal(unix.SIGKILL)
}

// otherPrograms returns the names of the first few programs besides init.
func otherPrograms() []string {
	files, _ := filepath.Glob("/proc/[0-9]*/comm") // the pattern is valid
	var names []string
	for _, file := range files {
		content, err := os.ReadFile(file)
		name := strings.TrimSuffix(string(content), "\n")
		if err == nil && file != "/proc/1/comm" && len(names) < maxLeft && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

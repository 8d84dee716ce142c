// Package vm tests `postern run --tier vm`, under emulation. A boot takes
// seconds, so each test does much in one guest.
package vm

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) {
	// Some tests wait for Postern's patience to run out, and others can use the processor meanwhile.
	_ = flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+2)) // the value is a number
	os.Exit(testnet.Main(m.Run))
}

// inVM returns the flags for a small guest, and these after them.
func inVM(t *testing.T, flags ...string) []string {
	t.Helper()
	return append([]string{"--tier", "vm", "--vm-emulate", "--vm-kernel", testnet.Kernel(t), "--cpus", "1", "--memory", "512M"}, flags...)
}

// guest is a run whose task is a shell.
type guest struct {
	*testnet.Net
	t   *testing.T
	run *testnet.Process
	// commands is the shell's input.
	commands io.Writer
}

func boot(t *testing.T, n *testnet.Net, flags ...string) *guest {
	t.Helper()
	cmd := n.BoxedCommand("exec sh", inVM(t, flags...)...)
	commands, err := cmd.StdinPipe()
	testnet.Must(t, err)
	g := &guest{Net: n, t: t, run: n.Host.Start(cmd), commands: commands}
	g.inTask("true")
	return g
}

// inTask has the task's shell run a script, and returns what that printed. It is quicker than sh.
func (g *guest) inTask(script string) string {
	g.t.Helper()
	start := len(g.run.Stdout.String())
	end := fmt.Sprintf("[end of the script at %d]", start)
	g.enter(fmt.Sprintf("(%s\n) </dev/null 2>&1; printf '%s'", script, end), end)
	return strings.TrimSuffix(g.run.Stdout.String()[start:], end)
}

// enter gives the task's shell a line, and waits for a text in its output.
func (g *guest) enter(line, text string) {
	g.t.Helper()
	_, err := fmt.Fprintln(g.commands, line)
	testnet.Must(g.t, err)
	g.run.Await(text)
}

// sh runs a script through `postern exec`, and stops at its first failure.
func (g *guest) sh(script string) testnet.Result {
	g.t.Helper()
	return g.Postern("exec", "--", "sh", "-ec", script)
}

// processes returns the command line of each process below the run's supervisor, by its id.
func (g *guest) processes() map[int]string {
	found := make(map[int]string)
	for parents := []int{g.run.Cmd.Process.Pid}; len(parents) > 0; parents = parents[1:] {
		lists, _ := filepath.Glob("/proc/" + strconv.Itoa(parents[0]) + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for word := range strings.FieldsSeq(string(children)) {
				pid, _ := strconv.Atoi(word)
				found[pid] = commandLine(pid)
				parents = append(parents, pid)
			}
		}
	}
	return found
}

// commandLine is empty for a process that has ended.
func commandLine(pid int) string {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return string(line)
}

// find returns the ids of the run's processes whose command lines hold text.
func (g *guest) find(text string) []int {
	var pids []int
	for pid, line := range g.processes() {
		if strings.Contains(line, text) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// process returns the one id that find does.
func (g *guest) process(text string) int {
	g.t.Helper()
	pids := g.find(text)
	if len(pids) != 1 {
		g.t.Fatalf("%d processes of the run are %s", len(pids), text)
	}
	return pids[0]
}

// endBy does what ends the run. It then checks that no process is left, and that the record opens.
func (g *guest) endBy(act func()) testnet.Result {
	g.t.Helper()
	before := g.processes()
	g.process(qemu)
	g.process(fileServer)
	act()
	result := g.run.Wait()
	for pid, line := range before {
		testnet.Eventually(g.t, "the end of "+line, func() bool { return line == "" || commandLine(pid) != line })
	}
	g.Postern("log").Want(0)
	g.Postern("report").Want(0)
	g.Postern("status").Want(0, "emulation")
	return result
}

// These are in the command lines of the two.
const (
	qemu       = "qemu-system-x86_64"
	fileServer = "postern-files"
)

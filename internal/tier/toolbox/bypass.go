package toolbox

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/tier/shim"
)

// interpreters run a program that their first argument names.
var interpreters = []string{"node", "python", "ruby", "perl", "sh", "bash"}

// WatchForBypass returns a function that takes each process of the run's own box that uses the network.
// It warns of one that is a listed command, which a start by its path has taken round the shim,
// and of an install that no tool lists.
func (t *Toolbox) WatchForBypass() func(event.Process) {
	var last atomic.Int64
	var unlisted shim.Commands
	if t.run.Inputs.Policy.IsolatesInstalls() {
		unlisted = unlistedInstalls()
	}
	return func(process event.Process) {
		if process.PID == 0 || last.Swap(int64(process.PID)) == int64(process.PID) {
			return
		}
		t.warnOfBypass(warningFor(t.commandOf(process.PID), t.commands, unlisted))
	}
}

// NoteProgram takes each program that is recorded, and so finds a listed command even if it uses no network. t may be nil.
func (t *Toolbox) NoteProgram(program record.Activity) {
	if t == nil || program.Tool != "" || len(program.Args) == 0 {
		return
	}
	text := warningFor(append([]string{program.Process.Exe}, program.Args[1:]...), t.commands, nil)
	if text != "" && !t.isShim(program.Process.Exe) {
		t.warnOfBypass(text)
	}
}

// isShim is true for a link to a shim too.
func (t *Toolbox) isShim(path string) bool {
	// What cannot be reached, or has gone, leads to no shim.
	_ = t.lookAt(t.first.files, path, func() {
		if info, _ := t.first.files.Stat(nameOf(path)); info.IsLink() {
			target, _ := t.first.files.Read(nameOf(path), unix.PathMax)
			path = string(target)
		}
	})
	return hostpath.Within(path, layout.OwnDir)
}

func (t *Toolbox) warnOfBypass(text string) {
	if text == "" {
		return
	}
	text = t.ledger.warnOfBypass(text)
	if text != "" {
		// A failure to write reaches the session through the record.
		_ = t.run.Session.Record.Update(func(run *record.Run) { run.OutsideTools = append(run.OutsideTools, text) })
	}
}

// warningFor returns "" for a command that belongs in the task's box.
func warningFor(words []string, listed, unlisted shim.Commands) string {
	if program, tool := listedAs(listed, words); tool != "" {
		return fmt.Sprintf("%.200s ran outside the tool %s, with all that the task has, because it was not started by its name alone or PATH had changed",
			program, tool)
	}
	if _, command := listedAs(unlisted, words); command != "" {
		return fmt.Sprintf("`%s` used the network outside the tool %s, which does not list it, so whatever it installed had all that the task has",
			command, policy.InstallTool)
	}
	return ""
}

// commandOf returns the first arguments of a process, as it has them now. npm, for one, joins them with spaces.
func (t *Toolbox) commandOf(pid int) []string {
	file, err := t.site.Box.OpenInProc(strconv.Itoa(pid) + "/cmdline")
	if err != nil {
		return nil // it has ended
	}
	defer file.Close()
	buffer := make([]byte, 4096)
	n, _ := file.Read(buffer) // it fails if the process has ended
	text := strings.TrimRight(string(buffer[:n]), "\x00")
	if !strings.Contains(text, "\x00") {
		return strings.Fields(text)
	}
	return strings.Split(text, "\x00")
}

// listedAs returns the program and the tool of a command, which may be a script behind its interpreter.
func listedAs(commands shim.Commands, words []string) (program, name string) {
	for i := range min(len(words), 2) {
		base := filepath.Base(words[i])
		if name := commands.Match(base, words[i+1:]); name != "" {
			return words[i], name
		}
		if !slices.Contains(interpreters, strings.TrimRight(base, "0123456789.")) {
			break
		}
	}
	return "", ""
}

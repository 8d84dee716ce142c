package shim

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
)

// These are in the box's own folder.
const (
	tableFile = "tools.json"
	hookFile  = "tools.sh"
	// binDir holds the shims of the programs that the box has at its start, and is on PATH.
	binDir = "bin"
	// laterDir holds a folder for each other shim, so that `command -v` finds no program that is
	// not there. The hook puts such a folder on PATH once the program has appeared.
	laterDir = "later"
)

//go:embed hook.sh
var hook string

// startupFiles are read by login shells, which set PATH afresh, by an interactive bash, and by every zsh.
var startupFiles = []string{"/etc/profile", "/etc/bash.bashrc", "/etc/bashrc", "/etc/zsh/zshenv", "/etc/zshenv"}

// StartupFiles returns those that the machine has, each with the hook at its end.
func StartupFiles() map[string][]byte {
	files := make(map[string][]byte)
	for _, path := range startupFiles {
		if content, err := os.ReadFile(path); err == nil {
			files[path] = fmt.Appendf(content, "\n. %s\n", filepath.Join(layout.OwnDir, hookFile))
		}
	}
	return files
}

// Install adds the shims to a finished layout, and changes the variables to lead to them.
func Install(commands Commands, box *layout.Layout, variables map[string]string) {
	script := fmt.Appendf(nil, "#!%s %s\n", filepath.Join(layout.OwnDir, boxinit.Name), Role.Arg())
	folders := filepath.SplitList(variables["PATH"])
	var shims []string
	for _, program := range withMinorVersions(commands.Programs(), folders) {
		isThere := func(dir string) bool {
			path := hostpath.Real(filepath.Join(dir, program))
			return hostpath.Exists(path) && box.Shows(path)
		}
		name := filepath.Join(laterDir, program, program)
		if slices.ContainsFunc(folders, isThere) {
			name = filepath.Join(binDir, program)
		}
		box.OwnFiles[name] = script
		shims = append(shims, safetext.ShellWord(filepath.Join(layout.OwnDir, name)))
	}
	box.OwnFiles[hookFile] = []byte(strings.NewReplacer("@SHIMS@", strings.Join(shims, " "), "@OWN@", layout.OwnDir).Replace(hook))
	startup := hookFile
	if own := variables["BASH_ENV"]; own != "" {
		startup = "bash-env.sh"
		box.OwnFiles[startup] = fmt.Appendf(nil, "[ ! -r %[1]s ] || . %[1]s\n%s", safetext.ShellWord(own), box.OwnFiles[hookFile])
	}
	variables["BASH_ENV"] = filepath.Join(layout.OwnDir, startup)
	variables["PATH"] = filepath.Join(layout.OwnDir, binDir) + ":" + variables["PATH"]
	Table{Commands: commands}.Install(box)
}

// withMinorVersions adds the programs such as python3.13 that the folders have.
func withMinorVersions(programs, folders []string) []string {
	const oldest, newest = 8, 20
	for _, program := range programs {
		for minor := oldest; minor <= newest && family(program+".0") == program; minor++ {
			name := fmt.Sprint(program, ".", minor)
			if slices.ContainsFunc(folders, func(dir string) bool { return hostpath.Exists(filepath.Join(dir, name)) }) {
				programs = append(programs, name)
			}
		}
	}
	return programs
}

// Install puts the Table where a box's shims look for it.
func (t Table) Install(box *layout.Layout) {
	box.OwnFiles[tableFile], _ = json.Marshal(t) // it holds only text
}

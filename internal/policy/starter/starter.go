// Package starter writes a project's first policy. It goes by file names alone,
// and copies no text from the project into the policy.
package starter

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
)

// sign is a preset, and the files that show that a project needs it.
type sign struct {
	preset string
	files  []string
	// optional presets are only offered, because building the project does not need them.
	optional bool
}

var signs = []sign{
	{preset: "go", files: []string{"go.mod", "go.work"}},
	{preset: "npm", files: []string{"package.json"}},
	{preset: "pip", files: []string{"pyproject.toml", "requirements.txt", "setup.py", "Pipfile"}},
	{preset: "cargo", files: []string{"Cargo.toml"}},
	{preset: "github", files: []string{".github"}, optional: true},
	{preset: "claude-code", files: []string{"CLAUDE.md", ".claude"}, optional: true},
}

var secretFiles = []string{".env", ".env.local", ".env.development.local", ".env.production", ".env.production.local"}

// Draft is a first policy.
type Draft struct {
	YAML []byte
	// Presets are those switched on, and Hidden the files that it hides.
	Presets, Hidden []string
	// Unusable says why each preset that the project needs was left off.
	Unusable []error
}

// Write drafts a policy for a project. try says whether a preset works on this machine.
// A tracked file is not hidden: git would still show it, and could no longer stash.
func Write(project fs.FS, try func(preset string) error, tracked func(name string) bool) Draft {
	var d Draft
	var out bytes.Buffer
	fmt.Fprintf(&out, header, policy.Version)
	for _, s := range signs {
		file := findAny(project, s.files)
		if file == "" {
			continue
		}
		err := try(s.preset)
		switch {
		case err == nil && s.optional:
			fmt.Fprintf(&out, "  # - %s  # for %s, if the task needs it\n", s.preset, file)
		case err == nil:
			d.Presets = append(d.Presets, s.preset)
			fmt.Fprintf(&out, "  - %s  # for %s\n", s.preset, file)
		case !s.optional:
			d.Unusable = append(d.Unusable, err)
			fmt.Fprintf(&out, "  # - %s  # for %s; `postern presets %[1]s` says why it is off\n", s.preset, file)
		}
	}
	d.Hidden = slices.DeleteFunc(slices.Clone(secretFiles), func(name string) bool {
		info, err := fs.Lstat(project, name)
		return err != nil || info.IsDir() || tracked(name) // a folder of that name is a Python environment
	})
	fmt.Fprintf(&out, body, strings.Join(d.Hidden, ", "))
	d.YAML = out.Bytes()
	return d
}

// findAny returns the first of the names that is at the top or one folder down.
func findAny(project fs.FS, names []string) string {
	folders := []string{""}
	entries, _ := fs.ReadDir(project, ".") // what cannot be listed shows nothing
	for _, entry := range entries {
		name := entry.Name()
		holdsDependencies := name == "node_modules" || name == "vendor"
		if entry.IsDir() && name[0] != '.' && !holdsDependencies {
			folders = append(folders, name+"/")
		}
	}
	for _, folder := range folders {
		for _, name := range names {
			if _, err := fs.Stat(project, folder+name); err == nil {
				return name
			}
		}
	}
	return ""
}

const header = `# What a task started here with "postern run" may reach. All else is refused.
# After each change, approve this file with "postern trust".
version: %d

# Named groups of hosts; "postern presets" lists them.
presets:
`

const body = `
network:
  # To learn what a task needs: "postern run --audit -- COMMAND", then "postern suggest".
  allow:
    # - api.example.com     # that name, on ports 80 and 443
    # - "*.example.org"     # its subdomains; the quotes are needed
    # - git.example.com:22  # that port alone
  # host_ports: [5432]      # your own localhost, reached as host.postern.internal
  # publish: [3000]         # a server in the box, offered on your localhost

filesystem:
  # This folder is writable, the system is read-only, and your home is empty.
  hide: [%s]
  # read: [~/data]
  # write: [../build]

# environment:
#   pass: [CI]              # other variables are cleared
`

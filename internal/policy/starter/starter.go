// Package starter writes a project's first policy. It goes by file names alone,
// and copies nothing from the project into the policy but the quoted paths of files to hide.
package starter

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset/packages"
	"github.com/postern/postern/internal/sys/cure"
)

// sign is a preset, and the files that show that a project needs it.
type sign struct {
	preset string
	files  []string
	// unless names earlier presets that take this one's place.
	unless []string
	// optional presets are only offered, because building the project does not need them.
	optional bool
}

var signs = []sign{
	{preset: "go", files: []string{"go.mod", "go.work"}},
	{preset: "pnpm", files: []string{"pnpm-lock.yaml", "pnpm-workspace.yaml"}},
	{preset: "yarn", files: []string{"yarn.lock", ".yarnrc.yml"}},
	{preset: "npm", files: []string{"package.json"}, unless: []string{"pnpm", "yarn"}},
	{preset: "uv", files: []string{"uv.lock", "uv.toml"}},
	{preset: "pip", files: []string{"pyproject.toml", "requirements.txt", "setup.py", "Pipfile"}, unless: []string{"uv"}},
	{preset: "cargo", files: []string{"Cargo.toml"}},
	{preset: "maven", files: []string{"pom.xml"}},
	{preset: "gradle", files: []string{"settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle"}},
	{preset: "github", files: []string{".github"}, optional: true},
	{preset: "claude-code", files: []string{"CLAUDE.md", ".claude"}, optional: true},
}

// Draft is a first policy.
type Draft struct {
	YAML []byte
	// Presets are those switched on, and Hidden the entries of `hide`.
	Presets, Hidden []string
	// Gaps says what the draft lacks, such as a preset that the project needs, and why.
	Gaps []error
}

// Write drafts a policy for a project's folder. try says whether a preset works on this machine.
func Write(project string, try func(preset string) error, tracked func(name string) bool) Draft {
	var d Draft
	var out bytes.Buffer
	fmt.Fprintf(&out, header, policy.Version)
	for _, s := range signs {
		file := findAny(os.DirFS(project), s.files)
		isReplaced := slices.ContainsFunc(s.unless, func(other string) bool { return slices.Contains(d.Presets, other) })
		if file == "" || isReplaced {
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
			d.Gaps = append(d.Gaps, err)
			fmt.Fprintf(&out, "  # - %s  # for %s; `postern presets %[1]s` says why it is off\n", s.preset, file)
		}
	}
	if slices.ContainsFunc(d.Presets, packages.CanBeIsolated) {
		d.Presets = append(d.Presets, policy.InstallsPreset)
		fmt.Fprintf(&out, installs, policy.InstallsPreset)
	}
	var isComplete bool
	d.Hidden, isComplete = findSecrets(project, tracked)
	if !isComplete {
		err := fmt.Errorf("the search for .env files ended after %d folders", maxFolders)
		d.Gaps = append(d.Gaps, cure.With(err, `If there are deeper ones, add "**/.env" to hide`))
	}
	fmt.Fprintf(&out, body, flowList(d.Hidden))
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

const installs = `  # Installs get a box of their own, with your registries and none of the task's keys.
  # A container does without that. With --tier vm, add --no-isolated-installs.
  - %s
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

package toolbox

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/secrettext"
	"github.com/postern/postern/internal/sys/tree"
)

// settingsFiles are those of the home that a task sets up a package manager with.
var settingsFiles = []string{
	".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml",
	".config/go/env", ".cargo/config.toml", ".gitconfig",
}

// folderSettings are those that say where a package manager writes. Other paths in these files may lead to secrets.
const folderSettings = "prefix cache cache-dir cache-folder cacheFolder global-dir global-bin-dir global-folder globalFolder store-dir " +
	"target target-dir root GOBIN GOPATH GOCACHE GOMODCACHE"

const maxSettings = 1 << 20

// carrySettings gives the tool the settings that its caller has changed, without the lines that it must not have.
// It returns the folders that the changes send a package manager to.
func (c *call) carrySettings() (folders []string) {
	own := c.own.layout
	for _, name := range settingsFiles {
		path := filepath.Join(c.home, name)
		content, isThere := c.callersSettings(name)
		original := c.first.layout.HomeFiles[path]
		if isThere && !bytes.Equal(content, original) && own.Over(path).Path == c.home && own.IsVacant(path) {
			own.HomeFiles[path] = c.withoutNewSecrets(name, content, original)
			isOriginal := func(line string) bool { return bytes.Contains(original, []byte(line)) }
			folders = append(folders, foldersIn(withoutLines(content, isOriginal), c.home)...)
		}
	}
	foreign := c.foreignPlaceholders()
	for path, content := range own.HomeFiles {
		own.HomeFiles[path] = withoutLines(content, func(line string) bool { return containsAny(line, foreign) })
	}
	return folders
}

// foldersIn reads the values of folderSettings, whether they follow =, a colon or a space.
func foldersIn(settings []byte, home string) (folders []string) {
	for line := range strings.Lines(string(settings)) {
		line = strings.TrimSpace(line)
		end := strings.IndexAny(line, "=: ")
		if end < 0 || !slices.Contains(strings.Fields(folderSettings), line[:end]) {
			continue
		}
		value := strings.Replace(strings.Trim(line[end:], `=: "'`), "${HOME}", "~", 1)
		if strings.HasPrefix(value, "~/") || filepath.IsAbs(value) {
			folders = append(folders, hostpath.Expand(value, home, home))
		}
	}
	return folders
}

// callersSettings reads the caller's own home on disk. A look through its box would end the recorder's watch on an absent name.
func (c *call) callersSettings(name string) (content []byte, isThere bool) {
	path := filepath.Join(c.home, name)
	if over := c.from.layout.Over(path); over.Path != c.home || over.Kind != layout.Empty {
		return readSettings(c.from.files, nameOf(path))
	}
	home, err := tree.Open(filepath.Join(c.from.disk.Dir(), string(throwaway.Home)))
	if err != nil {
		return nil, false
	}
	defer home.Close()
	return readSettings(home, name)
}

// withoutNewSecrets leaves out each line with a secret that the caller has added.
func (c *call) withoutNewSecrets(name string, content, original []byte) []byte {
	held := slices.Collect(maps.Values(c.own.placeholders))
	return withoutLines(content, func(line string) bool {
		isWithheld := !bytes.Contains(original, []byte(line)) && !containsAny(line, held) && secrettext.MayBeInLine(line)
		if isWithheld {
			c.note(fmt.Sprintf("the tool %s does not get a line of ~/%s that may be secret; give it a credential of the policy instead", c.tool.Name, name))
		}
		return isWithheld
	})
}

func withoutLines(content []byte, isUnwanted func(line string) bool) []byte {
	kept := []byte{}
	for line := range bytes.Lines(content) {
		if !isUnwanted(string(line)) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// changedSettings names the settings files that the tool has changed in its own home.
func (c *call) changedSettings(home *tree.Tree) []string {
	var changed []string
	for _, name := range settingsFiles {
		content, isThere := readSettings(home, name)
		if isThere && !bytes.Equal(content, c.own.layout.HomeFiles[filepath.Join(c.home, name)]) {
			changed = append(changed, "~/"+name)
		}
	}
	return changed
}

func readSettings(files *tree.Tree, name string) (content []byte, isThere bool) {
	if info, _ := files.Stat(name); !info.HasContent() || info.IsLink() {
		return nil, false
	}
	content, err := files.Read(name, maxSettings)
	return content, err == nil
}

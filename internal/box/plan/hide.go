package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/hostpath"
)

// addHidden hides what the policy names, the files that hold secrets, and the record.
func (p *planner) addHidden() error {
	p.hide(p.Policy.Filesystem.Hide, p.Workspace)
	p.spec.Hide = append(p.spec.Hide, p.Handout.Hide...)
	p.spec.Hide = append(p.spec.Hide, p.RecordDir)
	for _, top := range p.Git.Read {
		if err := p.hideAbove(top); err != nil {
			return err
		}
	}
	p.plan.Hidden = p.spec.Hide
	return nil
}

// hide takes each entry of filesystem.hide both as a path and as a glob.
func (p *planner) hide(entries []string, base string) {
	p.spec.Hide = append(p.spec.Hide, p.expand(entries, base)...)
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace
	for _, entry := range entries {
		if !strings.ContainsAny(entry, "*?[") {
			continue
		}
		pattern := hostpath.Expand(entry, escape(p.Dirs.Home), escape(base))
		matches, _ := filepath.Glob(pattern) // a bad pattern is just a name
		p.spec.Hide = append(p.spec.Hide, matches...)
	}
}

// hideAbove applies `hide` to the part of the work tree above the workspace:
// the run's own, and that of each policy file up there. Hiding needs no trust.
func (p *planner) hideAbove(top string) error {
	for dir := p.Workspace; dir != top && hostpath.Within(dir, top); {
		dir = filepath.Dir(dir)
		file, err := policy.ReadFile(filepath.Join(dir, policy.ProjectFile))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		p.hide(file.Policy.Filesystem.Hide, dir)
		note := fmt.Sprintf("of %s, only `hide` applies in this subfolder; --policy takes all of it", file.Path)
		p.plan.Notes = append(p.plan.Notes, note)
	}
	p.hide(p.Policy.Filesystem.Hide, top)
	return nil
}

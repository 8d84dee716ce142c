package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/hostpath"
)

// hidden expands the entries of filesystem.hide, each as a path and as a glob.
func (o Options) hidden(entries []string, base string) []string {
	paths := o.expand(entries, base)
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace
	for _, entry := range entries {
		if strings.ContainsAny(entry, "*?[") {
			matches, _ := filepath.Glob(hostpath.Expand(entry, escape(o.Dirs.Home), escape(base))) // a bad pattern is just a name
			paths = append(paths, matches...)
		}
	}
	return paths
}

// hideAbove applies `hide` to the part of the work tree above the workspace:
// the run's own, and that of each policy file up there. Hiding needs no trust.
func (r *run) hideAbove(top string) error {
	for dir := r.Workspace; dir != top && hostpath.Within(dir, top); {
		dir = filepath.Dir(dir)
		file, err := policy.ReadFile(filepath.Join(dir, policy.ProjectFile))
		if err == nil {
			r.note(fmt.Sprintf("of %s, only `hide` applies in this subfolder; --policy takes all of it", file.Path))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		r.spec.Hide = append(r.spec.Hide, r.hidden(file.Policy.Filesystem.Hide, dir)...)
	}
	r.spec.Hide = append(r.spec.Hide, r.hidden(r.Policy.Filesystem.Hide, top)...)
	return nil
}

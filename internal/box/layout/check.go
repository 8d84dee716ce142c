package layout

import (
	"fmt"
	"slices"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// Check refuses a workspace or grant that would put Postern's authority, or
// more than was meant, within the task's reach. It returns the real folders
// that the task can write to.
func Check(spec Spec) ([]string, error) {
	if hostpath.Within(hostpath.Real(spec.Dirs.Home), spec.Workspace) {
		return nil, cure.With(fmt.Errorf("refusing to start in %s: the current folder is writable, and this one holds your whole home", spec.Workspace),
			"Change to a project's folder first")
	}
	writable := []string{spec.Workspace}
	for _, path := range spec.Write {
		writable = append(writable, hostpath.Real(path))
	}
	for _, path := range slices.Concat(spec.Read, spec.Write, []string{spec.Workspace}) {
		if err := checkGrant(path, writable); err != nil {
			return nil, err
		}
	}
	for _, own := range []string{spec.Dirs.Config, spec.Dirs.State} {
		trace, err := hostpath.Resolve(own)
		if err != nil {
			return nil, err
		}
		for _, dir := range writable {
			if trace.Touches([]string{dir}) || hostpath.Within(dir, trace.Real) {
				return nil, cure.With(fmt.Errorf("%s would be writable, and with it Postern's own files in %s", dir, own),
					"Start in, or grant, a narrower folder; or move those with XDG_CONFIG_HOME and XDG_STATE_HOME")
			}
		}
	}
	return writable, nil
}

func checkGrant(path string, writable []string) error {
	trace, err := hostpath.Resolve(path)
	if err != nil {
		return err
	}
	// An earlier task may have turned a granted folder into a link to anywhere.
	if link := trace.LinkWithin(writable); link != "" {
		around := slices.DeleteFunc(slices.Clone(writable), func(dir string) bool { return !hostpath.Within(link, dir) })
		if !hostpath.WithinAny(trace.Real, around) {
			return cure.With(fmt.Errorf("the grant %s leads through %s, a symlink that a task could have made", path, link),
				"If you mean %s, grant that path itself", trace.Real)
		}
	}
	switch {
	case !trace.Exists:
		return cure.With(fmt.Errorf("cannot grant %s: it does not exist, or you cannot reach it", path),
			"Create it, or remove the grant")
	case trace.Real == "/" || trace.Real == "/dev" || hostpath.WithinAny(trace.Real, []string{"/proc", "/dev/pts", OwnDir}):
		return cure.With(fmt.Errorf("cannot grant %s: the box has its own", trace.Real),
			"Grant the folders that the task needs")
	}
	return nil
}

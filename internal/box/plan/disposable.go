package plan

import (
	"fmt"
	"path/filepath"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// addDirectWrites deals with the write grants of a disposable run that lie outside
// the workspace and its git folder. Writes to those stay real.
func (p *planner) addDirectWrites() error {
	if !p.Disposable {
		return nil
	}
	roots := []string{p.Workspace}
	if dir := p.Git.Repository.CommonDir; dir != "" {
		roots = append(roots, dir)
	}
	for _, grant := range p.writable {
		if hostpath.WithinAny(grant, roots) {
			continue
		}
		for _, root := range roots {
			if hostpath.Within(root, grant) {
				return cure.With(fmt.Errorf("the write grant %s holds %s, which --disposable must keep untouched", grant, root),
					"Grant a folder beside it, or start in %s", grant)
			}
		}
		p.spec.Freeze = append(p.spec.Freeze, filepath.Join(grant, ".git"))
		p.addOpenLayer("write grant", grant+" is not disposable: writes there are real, and in no patch")
	}
	return nil
}

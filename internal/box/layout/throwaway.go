package layout

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/box/throwaway"
	"github.com/postern/postern/internal/sys/hostpath"
)

// StagedDisk is where the box's helper finds the run's throwaway folders, in its own mount namespace.
const StagedDisk = Staging + "/disk"

// OnDisk describes the Empty folders that are not in memory.
func (l *Layout) OnDisk(workspace string) throwaway.Shape {
	shape := throwaway.Shape{Workspace: workspace, Skeleton: make(map[string]bool)}
	for _, m := range l.Mounts {
		if m.isOnDisk() {
			shape.Folders = append(shape.Folders, throwaway.Folder(filepath.Base(m.Source)))
		}
		over := l.mountOver(filepath.Dir(m.Path))
		if !over.isOnDisk() {
			continue
		}
		dir := m.Path
		if !m.isFolder() {
			dir = filepath.Dir(dir)
		}
		for ; dir != over.Path; dir = filepath.Dir(dir) {
			shape.Skeleton[filepath.Base(over.Source)+strings.TrimPrefix(dir, over.Path)] = true
		}
	}
	return shape
}

func (m Mount) isOnDisk() bool { return m.Kind == Empty && m.Source != "" }

func (m Mount) isFolder() bool {
	if m.Kind == Empty || m.Kind == Passage || m.Kind == Point && m.Source == "" {
		return true
	}
	info, err := os.Stat(m.Source)
	return m.Kind != Link && err == nil && info.IsDir()
}

// Furniture returns the paths that Postern puts in the box, as opposed to the task.
func (l *Layout) Furniture() map[string]bool {
	paths := make(map[string]bool)
	for _, m := range l.Mounts {
		paths[m.Path] = true
	}
	for path := range l.HomeFiles {
		paths[path] = true
	}
	return paths
}

func (l *Layout) addOnDisk(folder throwaway.Folder, path string) {
	l.add(Empty, filepath.Join(StagedDisk, string(folder)), path)
}

// addTemporary adds the folders for temporary files. One that holds the
// workspace itself is where `../NOTES.md` goes, so it is treated like the home.
func (b *builder) addTemporary() error {
	for _, path := range []string{"/tmp", "/var/tmp", "/run", "/dev/shm"} {
		switch {
		case path == filepath.Dir(b.spec.Workspace):
			b.addOnDisk(throwaway.Beside(path), path)
		case path == "/var/tmp", path == "/tmp" && b.spec.TmpOnDisk:
			b.addOnDisk(throwaway.Temporary(path), path)
		default:
			b.add(Empty, "", path)
		}
	}
	return nil
}

// addHome gives the task an empty home, unless there is no place to mount one.
func (b *builder) addHome() error {
	home, err := b.follow(b.spec.Dirs.Home)
	if err != nil {
		return err
	}
	absentFromSystemFolder := !home.Exists && b.Shows(home.Real)
	if home.Real != "/" && !absentFromSystemFolder {
		b.addOnDisk(throwaway.Home, home.Real)
	}
	return nil
}

// addPassages closes the folders that exist in an Empty one only to lead to the
// workspace or to a grant. They look like the user's own, but a write there would
// not reach the host. In the home, such a write beside a grant is kept instead.
func (b *builder) addPassages() error {
	home := hostpath.Real(b.spec.Dirs.Home)
	for _, m := range b.Mounts {
		over := b.mountOver(filepath.Dir(m.Path))
		leadsToUsersFiles := m.Kind == Writable || m.Kind == ReadOnly || m.Path == home
		if over.Kind != Empty || !leadsToUsersFiles {
			continue
		}
		if over.Path == home && !hostpath.Within(b.spec.Workspace, m.Path) {
			continue
		}
		top := stepToward(over.Path, m.Path)
		if top == filepath.Join(home, "go") && top != m.Path {
			top = stepToward(top, m.Path) // Go needs ~/go/pkg and ~/go/bin beside ~/go/src
		}
		// Tools add their own files to such folders as ~/.config and /tmp/.X11-unix.
		isSharedWithTools := strings.HasPrefix(filepath.Base(top), ".") && (over.Path == home || m.Kind == ReadOnly)
		if top != m.Path && !isSharedWithTools {
			b.add(Passage, "", top)
		}
	}
	return nil
}

// stepToward returns the entry of dir that is path or holds it.
func stepToward(dir, path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(path, dir+"/"), "/")
	return filepath.Join(dir, name)
}

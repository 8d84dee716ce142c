package throwaway

import (
	"bytes"
	"errors"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/tree"
)

// maxPath leaves room for the record's own path, so that any program can open what is kept.
const maxPath = 1024

// file is a regular file that the task left. Its name starts with its Folder.
type file struct {
	name string
	info tree.Info
}

// survey finds the files to keep. It goes level by level, so that a limit costs the deepest ones.
func (k *keeper) survey(folders []Folder) error {
	for _, folder := range folders {
		k.queue = append(k.queue, string(folder))
	}
	for ; len(k.queue) > 0; k.queue = k.queue[1:] {
		names, err := k.list(k.queue[0])
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := k.visit(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// list returns what a folder holds. One folder may use half of the entries that
// are left, so that a huge one does not cost its neighbours their place.
func (k *keeper) list(dir string) ([]string, error) {
	if err := k.chmod(dir, 0o700); err != nil {
		return nil, err
	}
	folder, err := k.from.OpenFile(dir, unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	room := (k.limits.Entries - k.entries) / 2
	names, err := folder.Readdirnames(room + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(names) > room {
		names = names[:room]
		k.noteChange(dir, "not kept in full: there were too many files")
	}
	k.entries += len(names)
	for i, name := range names {
		names[i] = path.Join(dir, name)
	}
	return names, nil
}

// visitCopy keeps a copy of the user's settings that the task has changed.
func (k *keeper) visitCopy(name string, original []byte) error {
	info, err := k.from.Stat(name)
	if err != nil {
		return err
	}
	if info.IsLink() || !info.HasContent() {
		k.noteChange(name, "not kept: it was no longer a regular file")
		return nil
	}
	content, err := k.from.Read(name, int64(len(original)))
	if err != nil || !bytes.Equal(content, original) {
		k.files = append(k.files, file{name: name, info: info})
	}
	return nil
}

// visit deals with one entry.
func (k *keeper) visit(name string) error {
	boxPath := k.box.pathOf(name)
	if original, isCopy := k.box.Copies[boxPath]; isCopy {
		return k.visitCopy(name, original)
	}
	if k.box.Furniture[boxPath] {
		return nil
	}
	info, err := k.from.Stat(name)
	if err != nil {
		return err
	}
	holdsWorkspace := hostpath.Within(k.box.Workspace, boxPath)
	switch {
	case k.box.Furniture == nil && isMountPoint(info):
	case isTools(name) && !holdsWorkspace:
		k.passOver(name)
	case len(name) > maxPath:
		k.noteChange(name, "not kept: the path is too long")
	case info.IsDir() && isTopDotName(name) && !holdsWorkspace:
		k.passOver(name)
		k.noteDropped(name)
	case info.IsDir():
		k.queue = append(k.queue, name)
	case info.IsLink():
		target, err := k.from.Read(name, unix.PathMax)
		k.noteChange(name, "not kept: it was a link to "+string(target))
		return err
	case info.HasContent() && info.Size == 0 && isTopDotName(name): // tools leave such marks, which hold nothing
	case info.HasContent():
		k.files = append(k.files, file{name: name, info: info})
	case info.Mode&unix.S_IFMT == unix.S_IFCHR: // the home's overlay marks a removed folder so
	case info.Mode&unix.S_IFMT != unix.S_IFSOCK: // and sockets
		k.noteChange(name, "not kept: it was not a regular file")
	}
	return nil
}

func isTopDotName(name string) bool {
	_, below, _ := strings.Cut(name, "/")
	return strings.HasPrefix(below, ".") && !strings.Contains(below, "/")
}

// isMountPoint knows the empty file that bwrap makes for a granted file.
func isMountPoint(info tree.Info) bool { return info.Mode == unix.S_IFREG|0o444 && info.Size == 0 }

// chmod is only for a name that has been seen not to be a link.
func (k *keeper) chmod(name string, mode uint32) error {
	return k.from.At("chmod", name, func(dir int, base string) error { return unix.Fchmodat(dir, base, mode, 0) })
}

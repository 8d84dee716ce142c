package agentsetup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// keptFolder is a folder of filesystem.keep. Tasks write it, so it is reached only through root.
type keptFolder struct {
	// path is where the box has it, and source where the host does.
	path, source string
	root         *os.Root
	note         func(format string, args ...any)

	stateFile string
	state     keptState
	saved     []byte
	// used holds the names that this run needs for its mounts.
	used map[string]bool
}

// keptState is what Postern remembers of a kept folder. Its maps are keyed by names in the folder.
type keptState struct {
	// MountPoints are the empty files and folders that Postern made.
	MountPoints []string `json:"mount_points,omitempty"`
	// Applied holds the settings that were last put into a file, in that file's format.
	Applied map[string]string `json:"applied,omitempty"`
	// Logins holds the digest of the login that a file last had in common with the other projects.
	Logins map[string]string `json:"logins,omitempty"`
}

func openKeptFolder(path, source, store string, note func(string, ...any)) (*keptFolder, error) {
	root, err := os.OpenRoot(source)
	stateFile := filepath.Join(store, "folder-"+project.NameOf(source)+".json")
	return &keptFolder{path: path, source: source, root: root, note: note, stateFile: stateFile, used: make(map[string]bool)}, err
}

func (k *keptFolder) loadState() error {
	k.state = keptState{Applied: make(map[string]string), Logins: make(map[string]string)}
	err := readJSON(k.stateFile, &k.state)
	k.saved, _ = json.Marshal(k.state) // it has only strings
	return err
}

func (k *keptFolder) saveState() error {
	text, err := json.Marshal(k.state)
	if err != nil || bytes.Equal(text, k.saved) {
		return err
	}
	return atomicfile.Write(k.stateFile, text, atomicfile.Options{})
}

// readJSON reads a file of the store, which may be absent.
func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(value)
	}
	if err != nil {
		return cure.With(fmt.Errorf("cannot read %s: %w", path, err), "Remove that file")
	}
	return nil
}

// read returns a regular file's content, and never blocks on a FIFO.
func (k *keptFolder) read(name string, limit int64) ([]byte, error) {
	file, err := k.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return hostpath.ReadOpened(file, limit)
}

func (k *keptFolder) write(name string, content []byte) error {
	if err := k.makeMountPoint(filepath.Dir(name), true); err != nil {
		return err
	}
	return k.explain(atomicfile.WriteIn(k.root, name, content, atomicfile.Options{Concurrent: true}))
}

// hasOwn reports whether a name holds anything but mount points.
func (k *keptFolder) hasOwn(name string) bool {
	info, err := k.root.Lstat(name)
	if err != nil {
		return false
	}
	if !info.IsDir() {
		return info.Size() > 0
	}
	dir, err := k.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	entries, _ := dir.Readdirnames(len(k.state.MountPoints) + 1) // one more than that is enough to tell
	return slices.ContainsFunc(entries, func(entry string) bool {
		below := filepath.Join(name, entry)
		return !slices.Contains(k.state.MountPoints, below) || k.hasOwn(below)
	})
}

// makeMountPoint sees to it that a name is a real file or folder, under real folders.
func (k *keptFolder) makeMountPoint(name string, isFolder bool) error {
	if name == "." || k.used[name] {
		return nil
	}
	if err := k.makeMountPoint(filepath.Dir(name), true); err != nil {
		return err
	}
	k.used[name] = true
	info, err := k.root.Lstat(name)
	if err == nil && (isFolder && info.IsDir() || !isFolder && info.Mode().IsRegular()) {
		return nil
	}
	if err == nil {
		if err := k.setAside(name); err != nil {
			return err
		}
	}
	if !slices.Contains(k.state.MountPoints, name) {
		k.state.MountPoints = append(k.state.MountPoints, name)
	}
	if isFolder {
		return k.explain(k.root.Mkdir(name, 0o700))
	}
	file, err := k.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return k.explain(err)
	}
	return file.Close()
}

// removeUnusedMountPoints removes those that are still empty, which the agent would take for broken files.
func (k *keptFolder) removeUnusedMountPoints() {
	var left []string
	slices.Sort(k.state.MountPoints)
	for _, name := range slices.Backward(k.state.MountPoints) {
		if k.used[name] {
			left = append(left, name)
		} else if info, err := k.root.Lstat(name); err == nil && (info.IsDir() || info.Size() == 0) {
			_ = k.root.Remove(name) // a folder that has been filled stays
		}
	}
	slices.Reverse(left)
	k.state.MountPoints = left
}

// setAside moves what is in the way of the set-up to a free name.
func (k *keptFolder) setAside(name string) error {
	aside := k.freeName(name + ".replaced")
	k.note("this project's %s was in the way of your set-up, and is now %s in the box", filepath.Join(k.path, name), filepath.Base(aside))
	return k.explain(k.root.Rename(name, aside))
}

// freeName returns the name, with a number after it if it is taken.
func (k *keptFolder) freeName(name string) string {
	free := name
	for i := 2; k.exists(free); i++ {
		free = name + "-" + strconv.Itoa(i)
	}
	return free
}

func (k *keptFolder) exists(name string) bool {
	_, err := k.root.Lstat(name)
	return err == nil
}

func (k *keptFolder) explain(err error) error {
	if err == nil {
		return nil
	}
	return cure.With(fmt.Errorf("cannot prepare this project's %s: %w", k.path, err), "Repair or remove it; it is kept in %s", k.source)
}

package cni

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/kube/node"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/reexec"
)

// copySuffix ends the name of a conflist that stands in for a file which Postern
// cannot add to. A hyphen sorts before a dot, so the runtime finds the copy first.
const copySuffix = "-with-" + Name + ".conflist"

// Installation is the plugin's place on a node.
type Installation struct {
	// ConfDir and BinDir are the container runtime's.
	ConfDir, BinDir string
	Folder          node.Folder
}

// Program is the path of the plugin's file.
func (in Installation) Program() string { return filepath.Join(in.BinDir, Name) }

// CopyProgram replaces the plugin's file in one step, since the runtime may start it at any time.
func (in Installation) CopyProgram(program io.Reader) error {
	fill := func(file io.Writer) error {
		_, err := io.Copy(file, program)
		return err
	}
	return atomicfile.Stream(in.Program(), fill, atomicfile.Options{Mode: 0o755, Durable: true})
}

// Chain makes the plugin the last of the network that the runtime uses, which is
// that of the first file by name. It writes only what differs, and returns when
// the file that the runtime reads was last changed.
func (in Installation) Chain() (changed time.Time, err error) {
	names, err := in.confFiles()
	if err != nil {
		return time.Time{}, err
	}
	first := slices.IndexFunc(names, func(name string) bool { return !isCopy(name) })
	if first < 0 {
		err := cure.With(fmt.Errorf("%s has no network configuration yet", in.ConfDir),
			"Install the cluster's CNI, or give the runtime's folder as the chart's value paths.cniConfig")
		return time.Time{}, errors.Join(err, in.unchain(names))
	}
	used, err := in.chainTo(names[first])
	if errors.Is(err, errVersion) { // The plugin would fail for every pod.
		err = errors.Join(err, in.Unchain())
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("add the plugin to %s: %w", filepath.Join(in.ConfDir, names[first]), err)
	}
	others := slices.DeleteFunc(names, func(name string) bool { return name == used })
	if err := in.unchain(others); err != nil {
		return time.Time{}, err
	}
	info, err := os.Stat(filepath.Join(in.ConfDir, used))
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// Unchain undoes Chain. The drop-in goes first, since a runtime looks again only when a conflist changes.
func (in Installation) Unchain() error {
	names, err := in.confFiles()
	if err != nil {
		return err
	}
	return errors.Join(in.removeDropIns(""), in.unchain(names))
}

func (in Installation) entry() pluginEntry { return pluginEntry{Type: Name, Folder: in.Folder} }

// confFiles returns the names that a runtime considers, in its order.
func (in Installation) confFiles() ([]string, error) {
	files, err := os.ReadDir(in.ConfDir)
	var names []string
	for _, file := range files {
		if !file.IsDir() && slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(file.Name())) {
			names = append(names, file.Name())
		}
	}
	return names, err
}

func isCopy(name string) bool { return strings.HasSuffix(name, copySuffix) }

// chainTo returns the name of the file that has the plugin now.
func (in Installation) chainTo(name string) (string, error) {
	source, err := readConf(filepath.Join(in.ConfDir, name))
	if err != nil {
		return "", err
	}
	conflist := source.content
	if filepath.Ext(name) != ".conflist" {
		conflist, err = asConflist(conflist)
		if err != nil {
			return "", err
		}
	}
	network, err := networkOf(conflist)
	if err != nil {
		return "", err
	}
	conflist, err = withPlugin(conflist, in.entry())
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(network.Plugins, in.hasOtherProgram) {
		return "", cure.With(fmt.Errorf("%s has none of its plugins, so the runtime would not find Postern's there", in.BinDir),
			"Give the runtime's folder of CNI plugins as the chart's value paths.cniPrograms")
	}
	if err := errors.Join(in.writeDropIn(network.Name), in.removeDropIns(network.Name)); err != nil {
		return "", err
	}
	if !source.editable {
		name = strings.TrimSuffix(name, filepath.Ext(name)) + copySuffix
	}
	return name, source.writeAs(filepath.Join(in.ConfDir, name), conflist)
}

// hasOtherProgram shows that BinDir is the runtime's. No pod of the node would start if it were not.
func (in Installation) hasOtherProgram(plugin pluginEntry) bool {
	_, err := os.Lstat(filepath.Join(in.BinDir, plugin.Type))
	return err == nil && plugin.Type != Name
}

func (in Installation) unchain(names []string) error {
	var failures []error
	for _, name := range names {
		path := filepath.Join(in.ConfDir, name)
		err := unchainFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, fmt.Errorf("remove the plugin from %s: %w", path, err))
		}
	}
	return errors.Join(failures...)
}

func unchainFile(path string) error {
	if isCopy(path) {
		return os.Remove(path)
	}
	path, err := filepath.EvalSymlinks(path) // A link that was made to the file since must stay one.
	if err != nil {
		return err
	}
	source, err := readConf(path)
	if err != nil || !bytes.Contains(source.content, []byte(Name)) {
		return err
	}
	conflist, err := withoutPlugin(source.content)
	if errors.Is(err, errNoPlugins) { // A single plugin's file only mentions the name.
		return nil
	}
	if err != nil {
		return err
	}
	return source.writeAs(path, conflist)
}

// confFile is a file of the main CNI's, as it was when Postern read it.
type confFile struct {
	path    string
	content []byte
	mode    fs.FileMode
	// editable is false for a single plugin's file, and for a symbolic link or another user's file, which a write would not keep as such.
	editable bool
}

func readConf(path string) (confFile, error) {
	var own unix.Stat_t
	if err := unix.Lstat(path, &own); err != nil {
		return confFile{}, err
	}
	target, err := os.Stat(path)
	if err != nil {
		return confFile{}, err
	}
	content, err := os.ReadFile(path)
	editable := filepath.Ext(path) == ".conflist" && own.Mode&unix.S_IFMT == unix.S_IFREG &&
		reexec.OwnIDs() == reexec.IDs{UID: int(own.Uid), GID: int(own.Gid)}
	return confFile{path: path, content: content, mode: target.Mode().Perm(), editable: editable}, err
}

// writeAs writes a text that was derived from the file. It gives up if the main
// CNI has written the file meanwhile, so as not to undo that.
func (f confFile) writeAs(path string, content []byte) error {
	present, _ := os.ReadFile(path) // A copy may not exist yet.
	if bytes.Equal(present, content) {
		return nil
	}
	unchanged := func() error {
		now, err := os.ReadFile(f.path)
		if err == nil && !bytes.Equal(now, f.content) {
			return errors.New("another program is writing it")
		}
		return err
	}
	return atomicfile.Write(path, content, atomicfile.Options{Mode: f.mode, Durable: true, Confirm: unchanged})
}

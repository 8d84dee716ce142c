package policy

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// SystemFile is the policy of every user of the machine.
const SystemFile = "/etc/postern/policy.yaml"

// UserFile returns the path of the user's own policy.
func UserFile(dirs xdg.Dirs) string { return filepath.Join(dirs.Config, "policy.yaml") }

// OwnFiles lists the paths of policy that count without trust. Any may be a link into a writable folder.
func OwnFiles(dirs xdg.Dirs) []string {
	paths := []string{SystemFile, UserFile(dirs), UserPresetDir(dirs)}
	for _, name := range UserPresets(dirs) {
		paths = append(paths, filepath.Join(UserPresetDir(dirs), name+".yaml"))
	}
	return paths
}

// Sources says where a policy comes from.
type Sources struct {
	Dirs xdg.Dirs
	// Workspace is the current folder, without symlinks.
	Workspace string
	// System is SystemFile, or "" for none.
	System string
	// Files are those of --policy. Without any, the project's own count.
	Files []string
	// Given is a policy that comes from no file. It counts after the files, and needs no trust.
	Given Policy
	Flags Flags
	// Preset returns what a built-in preset adds. It must run no program from the writable folders.
	// It is called for several presets at once.
	Preset func(name string, writable []string) (Policy, error)
	// FollowProviders points the presets at the model servers that the user has chosen.
	// It may change both policies. It may be nil.
	FollowProviders func(presets map[string]*Policy, written *Policy) error
	// CheckPort says why a saved port cannot be published now, so that it is left out. It may be nil.
	CheckPort func(Publish) error
}

// loader holds what Load has read so far.
type loader struct {
	Sources
	project project.Project
	// written is all that the user and the project say.
	written Policy
	// files need trust only if a task could write to them.
	files []File
	// exposed are the files that a task could have changed or removed, whether or not they count.
	exposed []File
	// warnings are notes that --quiet does not silence.
	warnings []string
}

// Load merges the presets, the system's file, the user's, the project's and the flags,
// in that order, and then adds the project's saved rules. A file that a task could have written counts only if trusted.
func Load(s Sources) (Policy, error) { return newLoader(s).load() }

func newLoader(s Sources) *loader {
	return &loader{Sources: s, project: project.Find(s.Workspace, s.Dirs.Home)}
}

func (l *loader) load() (Policy, error) {
	flags, err := l.Flags.Policy()
	if err != nil {
		return Policy{}, err
	}
	if err := l.checkMembership(l.project); err != nil {
		return Policy{}, err
	}
	if err := l.addFiles(); err != nil {
		return Policy{}, err
	}
	l.written.Merge(l.Given)
	if l.Flags.NoIsolatedInstalls {
		l.leaveOutInstalls()
	}
	l.written.Merge(flags)
	merged, err := l.withPresets()
	if err == nil {
		err = l.checkInstallsLeftOut(merged)
	}
	if err == nil && flags.NoCredentials {
		merged.NoCredentials = true
		err = merged.dropCredentials(l.Dirs.Home)
	}
	if err != nil {
		return Policy{}, err
	}
	if !merged.Network.SyntheticRange.IsValid() {
		merged.Network.SyntheticRange = netip.MustParsePrefix(defaultSyntheticRange)
	}
	if err := l.resolveTools(&merged); err != nil {
		return Policy{}, err
	}
	if err := merged.validate(); err != nil {
		return Policy{}, err
	}
	return merged.withSaved(l.storeOf(l.project), l.CheckPort)
}

// LoadPresets returns what the named presets grant by themselves.
func (s Sources) LoadPresets(names ...string) (Policy, error) {
	l := newLoader(s)
	l.written.Presets = names
	return l.withPresets()
}

func (l *loader) addFiles() error {
	for _, path := range []string{l.System, UserFile(l.Dirs)} {
		if err := l.addIfThere(path); err != nil {
			return err
		}
	}
	for _, path := range l.Files {
		file, err := ReadFile(path)
		if err != nil {
			return err
		}
		l.add(file)
	}
	files, err := projectFiles(l.project)
	l.exposed = files
	switch {
	case len(l.Files) > 0:
		l.noteReplaced(files)
		return nil
	case err != nil:
		return err
	}
	return l.addProjectFile(files)
}

func (l *loader) addIfThere(path string) error {
	if path == "" {
		return nil
	}
	file, err := ReadIfThere(path)
	if err != nil {
		return err
	}
	if file.IsAbsent() {
		return file.checkName()
	}
	l.add(file)
	return nil
}

func (l *loader) add(file File) {
	l.files = append(l.files, file)
	l.written.Merge(l.policyOf(file))
}

// withPresets puts the presets under what is written. Only then are all the write
// grants known, so it also checks the files that those bring within a task's reach.
func (l *loader) withPresets() (Policy, error) {
	var presets presetSet
	if err := presets.find(l.Dirs, l.written.Presets, ""); err != nil {
		return Policy{}, err
	}
	var own Policy
	for _, file := range presets.own {
		own.Merge(l.policyOf(file))
	}
	own.Merge(l.written)
	if err := l.checkExposed(l.Writable(own)); err != nil {
		return Policy{}, err
	}
	if err := presets.checkOutOfReach(append(l.TaskWritten(own), l.workTrees()...)); err != nil {
		return Policy{}, err
	}
	builtIn := builtInPresets{byName: make(map[string]*Policy)}
	if err := builtIn.load(l.Sources, presets.builtIn, append(l.Writable(own), l.workTrees()...)); err != nil {
		return Policy{}, err
	}
	if l.FollowProviders != nil {
		if err := l.FollowProviders(builtIn.byName, &own); err != nil {
			return Policy{}, err
		}
	}
	var merged Policy
	for _, name := range builtIn.order {
		merged.Merge(*builtIn.byName[name])
	}
	merged.Merge(own)
	if !l.Flags.NoCredentials {
		merged.allowLoginHosts()
	}
	merged.Notes = append(merged.Notes, l.overruledWrites(own)...)
	return merged, nil
}

func (l *loader) checkExposed(writable []string) error {
	for _, file := range l.files {
		if !file.trace.Touches(writable) && file.Path != filepath.Join(l.Workspace, ProjectFile) {
			continue
		}
		if err := file.checkTrust(l.Dirs); err != nil {
			return err
		}
		l.exposed = append(l.exposed, file)
	}
	return nil
}

// workTrees returns the folders beside the workspace where the project's other runs can write.
func (l *loader) workTrees() []string {
	return slices.DeleteFunc([]string{l.project.Top, l.project.Root}, func(dir string) bool {
		// No run starts in a folder that holds Postern's own settings.
		return dir == l.Workspace || hostpath.Within(hostpath.Real(l.Dirs.Config), dir)
	})
}

func (l *loader) note(format string, args ...any) {
	l.written.Notes = append(l.written.Notes, fmt.Sprintf(format, args...))
}

func (s Sources) expand(path string) string { return hostpath.Expand(path, s.Dirs.Home, s.Workspace) }

// Writable returns the real folders that a task under p could write to. The
// home folder and "/" are no workspace: no run starts there.
func (s Sources) Writable(p Policy) []string {
	var dirs []string
	if s.Workspace != "/" && s.Workspace != hostpath.Real(s.Dirs.Home) {
		dirs = append(dirs, s.Workspace)
	}
	for _, path := range p.Filesystem.Write {
		dirs = append(dirs, hostpath.Real(s.expand(path)))
	}
	return dirs
}

// TaskWritten is Writable with Postern's own folders for what tasks leave behind, such as caches.
func (s Sources) TaskWritten(p Policy) []string {
	return append(s.Writable(p), hostpath.Real(s.Dirs.Cache), hostpath.Real(s.Dirs.State))
}

// Package agentsetup brings the user's set-up of a coding agent into a box that has been planned.
//
// Instructions, skills and the like are mounted read-only, often inside a folder that is kept
// for the project. Earlier tasks have written that folder, and another may be writing it now,
// so nothing in it is trusted. A login that is made there is passed on to the user's other projects.
package agentsetup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/plan"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
)

// Setup is what has been brought into one box.
type Setup struct {
	// Changes say what this start has moved or replaced in the kept folders.
	Changes []string

	// notes say what is left out, and hold for as long as the set-up stays the same.
	notes []string

	inputs plan.Inputs
	plan   *plan.Plan
	// home and store are real paths. The store is Postern's own, and no box shows it.
	home, store string
	vetter      vetter
	// kept holds the kept folders that have been opened, by their paths in the box.
	kept  map[string]*keptFolder
	items map[string]item
	// references are the files that those in items lead to, and that are yet to be brought.
	references []reference
	budget     budget
	logins     []*login
}

// item is one read-only file or folder, with a source that a mount can show.
type item struct {
	source   string
	isFolder bool
}

// Install adds the set-up of the policy's agents to a plan, and prepares the kept folders for it.
// The caller closes the Setup, even beside an error.
func Install(inputs plan.Inputs, boxPlan *plan.Plan) (*Setup, error) {
	s := &Setup{
		inputs: inputs, plan: boxPlan,
		home:  hostpath.Real(inputs.Dirs.Home),
		store: filepath.Join(hostpath.Real(inputs.Dirs.State), "agents-v1"),
		kept:  make(map[string]*keptFolder), items: make(map[string]item),
	}
	var err error
	s.vetter, err = newVetter(inputs, boxPlan.Layout)
	if err != nil {
		return s, err
	}
	if len(inputs.Lasting) == 0 {
		return s, s.install()
	}
	if inputs.Disposable {
		s.store = ownStore(inputs.Lasting)
	}
	return s, s.withStore(s.install)
}

// ownStore returns the store of a disposable run, which shares nothing with other
// runs. It lies beside the one folder that holds all of the run's kept folders.
func ownStore(lasting map[string]string) string {
	anyKept := slices.Collect(maps.Values(lasting))[0]
	return filepath.Join(anyKept, "..", "..", "setup")
}

func (s *Setup) install() error {
	if err := s.openKept(); err != nil {
		return err
	}
	for _, agent := range s.inputs.Policy.Setup.Agents {
		if err := s.addAgent(agent); err != nil {
			return fmt.Errorf("cannot bring your set-up for %s: %w", agent.Preset, err)
		}
	}
	s.followReferences()
	s.plan.Layers = append(s.plan.Layers, s.layer())
	return s.mountItems()
}

// layer lists for `status` what came in, and what the notes say.
func (s *Setup) layer() record.Layer {
	var paths []string
	for path := range s.items {
		if !s.hasEnclosingItem(path) {
			paths = append(paths, "read-only "+path)
		}
	}
	slices.Sort(paths)
	detail := fmt.Sprintf("%s of your own, read-only; %s", notice.Count(uint64(len(paths)), "path"), notice.Count(uint64(len(s.notes)), "note"))
	return record.Layer{Name: "agent set-up", Enforced: true, Detail: detail, Items: append(paths, s.notes...)}
}

func (s *Setup) addAgent(agent *policy.Agent) error {
	for _, note := range agent.Notes {
		s.note("%s", note)
	}
	isLoggedIn, err := s.addLogins(agent)
	if err != nil {
		return err
	}
	for _, file := range agent.Settings {
		if err := s.addSettings(file, isLoggedIn); err != nil {
			return err
		}
	}
	s.addInstructions(agent.Instructions)
	for _, file := range agent.Files {
		s.bringWithinBudget(file)
	}
	return nil
}

// withStore runs work while no other run uses the store, and saves what it learns of the kept folders.
func (s *Setup) withStore(work func() error) error {
	const patience = 30 * time.Second
	if err := os.MkdirAll(s.store, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	unlock, err := flock.Wait(ctx, s.store)
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", s.store, err)
	}
	defer unlock()
	for _, folder := range s.kept {
		if err := folder.loadState(); err != nil {
			return err
		}
	}
	err = work()
	for _, folder := range s.kept {
		err = errors.Join(err, folder.saveState())
	}
	return err
}

// openKept opens the kept folders that the box has. A grant of the host's own folder takes the place of one.
func (s *Setup) openKept() error {
	for path, source := range s.inputs.Lasting {
		isKept := hostpath.Within(source, filepath.Dir(s.store))
		if !isKept || s.plan.Layout.Over(path).Source != source {
			continue
		}
		folder, err := openKeptFolder(path, source, s.store, s.noteChange)
		if err != nil {
			return err
		}
		if s.inputs.Disposable { // a run that resumes this one has the folder at another path
			folder.stateFile = filepath.Join(s.store, filepath.Base(source)+".json")
		}
		s.kept[path] = folder
		if err := folder.loadState(); err != nil {
			return err
		}
	}
	return nil
}

// keptAt returns the kept folder that holds a path of the box, and the path's name in it, or nil.
func (s *Setup) keptAt(path string) (*keptFolder, string) {
	folder := s.kept[s.plan.Layout.Over(path).Path]
	if folder == nil || folder.path == path {
		return nil, ""
	}
	return folder, strings.TrimPrefix(path, folder.path+"/")
}

// canFill reports whether the set-up decides what a path holds, and not a grant or another mount.
func (s *Setup) canFill(path string) bool {
	folder, _ := s.keptAt(path)
	return folder != nil || s.plan.Layout.IsVacant(path)
}

// hasEnclosingItem reports whether a folder above the path is an item.
func (s *Setup) hasEnclosingItem(path string) bool {
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if s.items[dir].isFolder {
			return true
		}
	}
	return false
}

// mountItems adds the items to the layout, parents first.
func (s *Setup) mountItems() error {
	box := s.plan.Layout
	for _, path := range slices.Sorted(maps.Keys(s.items)) {
		item := s.items[path]
		folder, name := s.keptAt(path)
		switch {
		case s.hasEnclosingItem(path):
		case folder == nil:
			box.AddReadOnly(item.source, path)
			continue
		default:
			if err := folder.makeMountPoint(name, item.isFolder); err != nil {
				return err
			}
		}
		box.Covers = append(box.Covers, layout.Cover{Source: item.source, Path: path})
	}
	for _, folder := range s.kept {
		folder.removeUnusedMountPoints()
	}
	return nil
}

func (s *Setup) addContent(path string, content []byte) {
	s.items[path] = item{source: s.plan.Layout.AddSource(content)}
}

// addHomeFile adds a writable file to a home that is not kept.
func (s *Setup) addHomeFile(path string, content []byte) {
	s.plan.Layout.HomeFiles[path] = content
	s.plan.Task.Files = append(s.plan.Task.Files, boxinit.File{Path: wire.Text(path), Content: content})
}

// taskHas reports whether the task starts with a value in a variable.
func (s *Setup) taskHas(variable string) bool {
	return slices.ContainsFunc(s.plan.Task.Env, func(entry wire.Text) bool {
		name, value, _ := strings.Cut(string(entry), "=")
		return name == variable && value != ""
	})
}

// Close releases the kept folders.
func (s *Setup) Close() {
	for _, folder := range s.kept {
		folder.root.Close()
	}
}

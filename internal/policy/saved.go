package policy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy/project"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/flock"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
)

// savedVersion is the format of a project's saved rules.
const savedVersion = 1

// ErrNoProject says that there is nothing to save a rule for.
var ErrNoProject = errors.New("rules are saved for a project, and neither the home folder nor / is one")

// Saved is what a loaded policy has from `postern allow --save`.
type Saved struct {
	Store Store
	// InForce are the saved rules that the policy took.
	InForce []Addition
}

// Saved returns the part of a loaded policy that comes from `postern allow --save`.
func (p Policy) Saved() Saved { return p.saved }

// Has reports whether a saved rule is the one that allowed an attempt.
func (s Saved) Has(allowed event.Event) bool {
	return allowed.Verdict == event.Allow && slices.ContainsFunc(s.InForce, func(a Addition) bool {
		if allowed.Rule == "" {
			return a.HostPort == allowed.Port
		}
		return a.Allow.String() == allowed.Rule
	})
}

// Store holds one project's saved rules, at saved-rules/PROJECT.json in the state folder,
// which no task can reach. PROJECT is the SHA-256 of the project's root. The zero Store belongs to no project.
type Store struct {
	// Project is the project's root.
	Project string
	path    string
}

type savedFile struct {
	Version int `json:"version"`
	// Project is for a person who reads the file.
	Project string     `json:"project"`
	Rules   []Addition `json:"rules"`
}

// Store returns the saved rules of the workspace's project.
func (s Sources) Store() (Store, error) {
	found := project.Find(s.Workspace, s.Dirs.Home)
	return s.storeOf(found), s.checkMembership(found)
}

func (s Sources) storeOf(found project.Project) Store {
	if hostpath.Within(hostpath.Real(s.Dirs.Home), found.Root) {
		return Store{}
	}
	return Store{Project: found.Root, path: filepath.Join(s.Dirs.State, "saved-rules", hashOf(found.Root)+".json")}
}

// withSaved adds the saved rules last, under the checks of a live rule, so that
// none lifts a limit which the policy has gained since the rule was saved. A saved port
// that is taken, as by another run of the project, does not keep this one from starting.
func (p Policy) withSaved(store Store, checkPort func(Publish) error) (Policy, error) {
	saved, err := store.Read()
	if err != nil {
		return Policy{}, err
	}
	p.saved.Store = store
	for _, addition := range saved {
		wider, err := p.With(addition)
		isNewPort := len(wider.Network.Publish) > len(p.Network.Publish)
		if isNewPort && checkPort != nil {
			err = checkPort(addition.Publish)
		}
		if err != nil {
			p.Notes = append(p.Notes, fmt.Sprintf("a saved rule is left out: %v; to remove it: postern allow --forget %s", err, addition))
			continue
		}
		p = wider
		p.saved.InForce = append(p.saved.InForce, addition)
	}
	return p, nil
}

// Read returns the saved rules, oldest first.
func (s Store) Read() ([]Addition, error) {
	if s.path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the project's saved rules: %w", err)
	}
	var file savedFile
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // a later release's field might narrow a rule
	err = decoder.Decode(&file)
	if file.Version > savedVersion {
		return nil, cure.With(fmt.Errorf("a newer Postern saved the rules in %s", s.path), "Upgrade Postern, or remove that file")
	}
	if err == nil && !json.Valid(data) {
		err = errors.New("more text follows them")
	}
	if err == nil {
		err = file.validate()
	}
	if err != nil {
		return nil, cure.With(fmt.Errorf("the saved rules in %s are damaged: %w", s.path, err), "Correct that file, or remove it")
	}
	return file.Rules, nil
}

func (f savedFile) validate() error {
	if f.Version != savedVersion {
		return errors.New("they have no version")
	}
	for i, a := range f.Rules {
		isRule := a == Addition{Allow: a.Allow, Tool: a.Tool} && a.IsRule()
		isHostPort := a == Addition{HostPort: a.HostPort, Tool: a.Tool} && a.HostPort != 0
		isPublish := a == Addition{Publish: a.Publish} && a.Publish.Host != 0 && a.Publish.Box != 0
		if !isRule && !isHostPort && !isPublish {
			return fmt.Errorf("rule %d needs exactly one of allow, host_port and publish", i+1)
		}
	}
	return nil
}

// Add saves rules.
func (s Store) Add(ctx context.Context, additions []Addition) error {
	return s.update(ctx, func(saved []Addition) ([]Addition, error) { return appendNew(saved, additions), nil })
}

// Remove forgets rules. If one of them is not saved, it forgets none.
func (s Store) Remove(ctx context.Context, additions []Addition) error {
	return s.update(ctx, func(saved []Addition) ([]Addition, error) {
		for _, addition := range additions {
			if !slices.Contains(saved, addition) {
				return nil, cure.With(fmt.Errorf("%s is not saved for %s", addition, safetext.ShellWord(s.Project)),
					"`postern allow --list` shows what is")
			}
		}
		return slices.DeleteFunc(saved, func(rule Addition) bool { return slices.Contains(additions, rule) }), nil
	})
}

// update holds a lock from reading to writing, so that two writers both have their way.
func (s Store) update(ctx context.Context, change func([]Addition) ([]Addition, error)) error {
	const patience = 5 * time.Second
	if s.path == "" {
		return ErrNoProject
	}
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("save the project's rules: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	unlock, err := flock.Wait(ctx, dir)
	if err != nil {
		return fmt.Errorf("wait for another command to finish with %s: %w", dir, err)
	}
	defer unlock()
	saved, err := s.Read()
	if err != nil {
		return err
	}
	saved, err = change(saved)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(savedFile{Version: savedVersion, Project: s.Project, Rules: saved}, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(s.path, append(data, '\n'), atomicfile.Options{Durable: true, Concurrent: true})
}

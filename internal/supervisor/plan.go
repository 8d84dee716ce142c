package supervisor

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/plan/furnish"
	"github.com/postern/postern/internal/box/plan/toolchain"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/ruleset"
)

// grants returns the part of the box that the user asked for.
func grants(o Options) layout.Spec {
	files := o.Policy.Filesystem
	return layout.Spec{
		Dirs: o.Dirs, Workspace: o.Workspace,
		Read: o.expand(files.Read, o.Workspace), Write: o.expand(files.Write, o.Workspace), Hide: o.hidden(files.Hide, o.Workspace),
	}
}

func (o Options) expand(paths []string, base string) []string {
	expanded := make([]string, len(paths))
	for i, path := range paths {
		expanded[i] = hostpath.Expand(path, o.Dirs.Home, base)
	}
	return expanded
}

// checkRecordDir keeps an earlier task's symlink from steering the record. The first writable folder is the workspace.
func checkRecordDir(dir string, writable []string) error {
	if dir == "" {
		return nil
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	trace, err := hostpath.Resolve(absolute)
	if hostpath.Within(writable[0], trace.Real) {
		return cure.With(fmt.Errorf("--record %s holds the current folder, and a record is hidden from the task", dir),
			"Name a new folder")
	}
	if link := trace.LinkWithin(writable); link != "" {
		return cure.With(fmt.Errorf("--record %s leads through %s, a symlink that a task could have made", dir, link),
			"Name the folder by its real path")
	}
	return err
}

// plan works out the box's files and the task's environment.
func (r *run) plan() error {
	account := furnish.CurrentAccount(r.Dirs.Home)
	handout, err := r.Inspection.Handout(layout.OwnDir)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	r.spec.Replace, r.spec.HomeFiles, r.spec.OwnFiles = furnish.SystemFiles(account), make(map[string][]byte), handout.Files
	maps.Copy(r.spec.Replace, handout.Replace)
	maps.Copy(r.spec.HomeFiles, handout.HomeFiles)
	for path, content := range r.Policy.HomeFiles {
		r.spec.HomeFiles[filepath.Join(hostpath.Real(r.Dirs.Home), path)] = content
	}
	r.spec.Hide = slices.Concat(r.spec.Hide, handout.Hide, []string{r.Record.Dir()})
	// The user's own policy may be a link into a folder that the task can write to.
	r.spec.Freeze = []string{self, policy.UserFile(r.Dirs)}
	variables := r.ownVariables()
	if err := r.planSSH(variables); err != nil {
		return err
	}
	if err := r.planWorkspace(); err != nil {
		return err
	}
	tools := toolchain.Find(os.Getenv("PATH"), r.Dirs.Home, r.writable)
	r.spec.Offer, r.spec.Hide = append(r.spec.Offer, tools.Show...), append(r.spec.Hide, tools.Hide...)
	if r.config.Layout, err = layout.Build(r.spec); err != nil {
		return err
	}

	maps.Copy(variables, furnish.Environment(account, r.Workspace, r.Policy.Environment, r.config.Layout.Shows))
	maps.Copy(variables, handout.Env)
	r.start = boxinit.Task{Command: wire.Convert[wire.Text](r.task.Command), Dir: wire.Text(r.Workspace)}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		r.start.Env = append(r.start.Env, wire.Text(name+"="+variables[name]))
	}
	for path, content := range r.config.Layout.HomeFiles {
		r.start.Files = append(r.start.Files, boxinit.File{Path: wire.Text(path), Content: content})
	}
	return nil
}

// note tells the user something about the box, if there is anything to tell.
func (r *run) note(text string) {
	if text != "" {
		fmt.Fprintln(r.chatter(), "postern:", safetext.Escape(text))
	}
}

func (r *run) ownVariables() map[string]string {
	variables := map[string]string{"POSTERN_DENIALS": notice.DenialsURL}
	if r.ProxyEnv {
		url := fmt.Sprintf("http://%s:%d", ruleset.ProxyName, ruleset.ProxyPort)
		for name, value := range map[string]string{"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"} {
			variables[name], variables[strings.ToUpper(name)] = value, value
		}
	}
	return variables
}

func (r *run) planSSH(variables map[string]string) error {
	r.spec.Offer = append(r.spec.Offer, furnish.KnownHosts(r.Dirs.Home))
	if !r.Policy.Filesystem.SSHAgent {
		return nil
	}
	socket, err := furnish.AgentSocket()
	r.spec.Read, variables["SSH_AUTH_SOCK"] = append(r.spec.Read, socket), socket
	r.layers = append(r.layers, record.Layer{Name: "ssh agent", Detail: "shared by --ssh-agent: the task can sign with every key in it"})
	return err
}

// planWorkspace adds the repository and, unless the run is disposable, its guards and the caches.
func (r *run) planWorkspace() (err error) {
	if r.git, err = r.inspectGit(); err != nil {
		return err
	}
	r.note(r.git.Missing)
	for _, top := range r.git.Read {
		if err := r.hideAbove(top); err != nil {
			return err
		}
	}
	if r.task.Disposable != "" {
		r.disposable, err = r.prepareDisposable()
	} else if err = r.git.Guard(); err == nil {
		if r.spec.Caches, err = furnish.Caches(r.Dirs, r.Workspace, r.writable); err == nil {
			err = furnish.Keep(r.spec.Caches, r.Dirs, r.Workspace, r.Policy)
		}
	}
	if err != nil {
		return err
	}
	r.spec.Read, r.spec.Write = append(r.spec.Read, r.git.Read...), append(r.spec.Write, r.git.Write...)
	r.spec.Freeze, r.spec.Offer = append(r.spec.Freeze, r.git.Freeze...), append(r.spec.Offer, r.git.Offer...)
	if len(r.git.Config) > 0 {
		r.spec.HomeFiles[filepath.Join(hostpath.Real(r.Dirs.Home), ".gitconfig")] = r.git.Config
	}
	return nil
}

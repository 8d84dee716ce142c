// Package plan works out what a box holds: its files, and the task's variables.
//
// Make is a function of its Inputs and of the host's files, which it only reads.
// It reads no variable, starts no program and prints nothing.
package plan

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/plan/furnish"
	"github.com/postern/postern/internal/gateway/inspect"
	"github.com/postern/postern/internal/git/gitguard"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// Grants are the part of the Inputs that the user chose.
type Grants struct {
	Dirs xdg.Dirs
	// Workspace is the current folder, without symlinks.
	Workspace string
	Policy    policy.Policy
}

// Inputs are all that a box is planned from.
type Inputs struct {
	Grants
	Command []string
	// Disposable says that the task's writes to the workspace will be kept apart.
	Disposable bool
	// ProxyEnv sets the proxy variables to the explicit proxy.
	ProxyEnv bool
	// TmpOnDisk keeps the box's /tmp out of memory.
	TmpOnDisk bool

	Account furnish.Account
	// HostEnv holds the variables that Postern was started with.
	HostEnv map[string]string
	// Self is the path of Postern's binary.
	Self      string
	RecordDir string
	Handout   inspect.Handout
	Git       *gitguard.Plan
	// Lasting maps folders of the box's home to the host's folders that keep them.
	Lasting map[string]string
	// Distrusted are more real folders that a task can write to, though this box's cannot.
	Distrusted []string
}

// Plan is a box that is ready to be built.
type Plan struct {
	Layout *layout.Layout
	Task   boxinit.Task
	// Hidden are the paths that the user and the run hide, whether or not they exist.
	Hidden []string
	// Layers are what `status` must add about the grants.
	Layers []record.Layer
	// Notes are for the user.
	Notes []string
	// Warnings are notes that --quiet does not silence.
	Warnings []string
	// Hints are notes that the user needs only once.
	Hints []string
	// IgnoreFile is the path of the user's own ignore file for git, which need not exist.
	IgnoreFile string
}

// planner holds what Make has worked out so far.
type planner struct {
	Inputs
	plan     Plan
	spec     layout.Spec
	writable []string // real folders
	// addedVariables go with the user's git settings and with the layout.
	addedVariables map[string]string
	hideEntries    []*hideEntry
}

// Make plans a box, or says why it would not be safe. Beside an error, only the
// Plan's Notes count, since they may explain it.
func Make(inputs Inputs) (*Plan, error) {
	p := &planner{Inputs: inputs, spec: inputs.spec()}
	return &p.plan, p.fill()
}

func (p *planner) fill() (err error) {
	p.writable, err = layout.Check(p.spec)
	if err != nil {
		return err
	}
	p.writable = append(p.writable, p.Distrusted...)
	p.addOwnFiles()
	p.addGit()
	for _, step := range []func() error{p.addSSH, p.addHidden, p.addDirectWrites} {
		if err := step(); err != nil {
			return err
		}
	}
	machine, err := p.addMachine()
	if err != nil {
		return err
	}
	gitSettings := p.readGitSettings()
	p.plan.Layout, err = layout.Build(p.spec)
	if err != nil {
		return err
	}
	if err := p.checkRefreshed(); err != nil {
		return err
	}
	if err := p.hideMatches(); err != nil {
		return err
	}
	p.addGitSettings(gitSettings)
	p.keepHiddenFromGit()
	p.divertTemporaryFiles()
	p.finishMachine(machine)
	p.plan.Task = p.task()
	return nil
}

// Writable returns the real folders that the task can write to, the workspace
// first. It fails for a grant that Make would refuse as too wide.
func (g Grants) Writable() ([]string, error) { return layout.Check(g.spec()) }

func (g Grants) spec() layout.Spec {
	files := g.Policy.Filesystem
	return layout.Spec{
		Dirs:      g.Dirs,
		Workspace: g.Workspace,
		Read:      g.expand(files.Read, g.Workspace),
		Write:     g.expand(files.Write, g.Workspace),
	}
}

func (g Grants) expand(paths []string, base string) []string {
	expanded := make([]string, len(paths))
	for i, path := range paths {
		expanded[i] = hostpath.Expand(path, g.Dirs.Home, base)
	}
	return expanded
}

// addOwnFiles adds the files that Postern makes for the box, and guards its own on the host.
func (p *planner) addOwnFiles() {
	p.spec.OwnFiles = p.Handout.Files
	p.spec.Caches = p.Lasting
	p.spec.TmpOnDisk = p.TmpOnDisk
	p.spec.Replace = furnish.SystemFiles(p.Account)
	maps.Copy(p.spec.Replace, p.Handout.Replace)
	p.spec.HomeFiles = make(map[string][]byte)
	for name, content := range p.Policy.HomeFiles {
		p.addHomeFile(name, content)
	}
	// The handout's come last, since it adds placeholders to a preset's files.
	maps.Copy(p.spec.HomeFiles, p.Handout.HomeFiles)
	// The user's own policy may be a link into a folder that the task can write to.
	p.spec.Freeze = slices.Concat(p.spec.Freeze, []string{p.Self}, policy.OwnFiles(p.Dirs))
}

// divertTemporaryFiles keeps tools' files out of a /tmp that holds the workspace. What is there would be kept as work.
func (p *planner) divertTemporaryFiles() {
	if filepath.Dir(p.Workspace) == "/tmp" {
		p.addedVariables["TMPDIR"] = "/var/tmp"
	}
}

func (p *planner) addHomeFile(name string, content []byte) {
	p.spec.HomeFiles[filepath.Join(hostpath.Real(p.Dirs.Home), name)] = content
}

func (p *planner) addSSH() error {
	p.spec.Offer = append(p.spec.Offer, furnish.KnownHosts(p.Dirs.Home))
	if !p.Policy.Filesystem.SSHAgent {
		return nil
	}
	socket := p.HostEnv[agentVariable]
	if err := furnish.CheckAgentSocket(socket); err != nil {
		return err
	}
	p.spec.Read = append(p.spec.Read, socket)
	p.addOpenLayer("ssh agent", "shared by --ssh-agent: the task can sign with every key in it")
	return nil
}

// addOpenLayer notes a protection that a grant takes away.
func (p *planner) addOpenLayer(name, detail string) {
	p.plan.Layers = append(p.plan.Layers, record.Layer{Name: name, Detail: detail})
}

package node

import (
	"errors"
	"io/fs"
	"os"

	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/sys/atomicfile"
)

// Sandbox is a closed network of a pod's. The kubelet may replace it during the pod's life.
type Sandbox struct {
	// ID is the runtime's.
	ID string `json:"id"`
	// Pod is the pod's UID.
	Pod string `json:"pod"`
	// Network is the name in the CNI configuration that made the sandbox.
	Network string `json:"network"`
	// Netns is the runtime's path of the network namespace. The agent cannot see it.
	Netns string `json:"netns"`
}

// HasEnded reports whether the runtime has ended the sandbox, which it may have done without the plugin.
func (s Sandbox) HasEnded() bool {
	_, err := os.Lstat(s.Netns)
	return s.Netns != "" && errors.Is(err, fs.ErrNotExist)
}

func (f Folder) sandboxNote(id string) string { return f.Path("sandboxes", id+".json") }

// SandboxDir is where package keeper pins a sandbox's namespaces.
func (f Folder) SandboxDir(id string) string { return f.Path("sandboxes", id) }

// CloseSandbox closes the sandbox's network namespace, and then hands it to the
// agent. It can be repeated. After an error, the sandbox must be released.
func (f Folder) CloseSandbox(sandbox Sandbox) error {
	if err := checkName("sandbox's ID", sandbox.ID); err != nil {
		return err
	}
	// A pod has one sandbox at a time. The runtime may have ended the last one without the plugin.
	err := f.ReleaseSandboxes(func(old Sandbox) bool { return old.Pod == sandbox.Pod && old.ID != sandbox.ID })
	if err != nil {
		return err
	}
	if err := os.MkdirAll(f.SandboxDir(sandbox.ID), 0o700); err != nil {
		return err
	}
	if err := keeper.ClosePod(sandbox.Netns, f.SandboxDir(sandbox.ID)); err != nil {
		return err
	}
	return writeNote(f.sandboxNote(sandbox.ID), sandbox, atomicfile.Options{})
}

// Sandboxes returns the closed sandboxes. A note that a power cut has left
// unreadable is skipped, since its sandbox has ended with the machine.
func (f Folder) Sandboxes() ([]Sandbox, error) {
	ids, err := list(f.SandboxesDir())
	var sandboxes []Sandbox
	for _, id := range ids {
		sandbox, readErr := readNote[Sandbox](f.sandboxNote(id))
		switch {
		case readErr == nil:
			sandboxes = append(sandboxes, sandbox)
		case !errors.Is(readErr, fs.ErrNotExist) && !errors.Is(readErr, errDamaged):
			err = errors.Join(err, readErr)
		}
	}
	return sandboxes, err
}

// ReleaseSandbox gives the sandbox its link back, but down, so that it stays closed
// and claims no address. It can be repeated, and does nothing for an unknown sandbox.
func (f Folder) ReleaseSandbox(id string) error {
	if err := checkName("sandbox's ID", id); err != nil {
		return err
	}
	// Another plugin may be releasing it too.
	if err := ignoreAbsent(keeper.ReleasePod(f.SandboxDir(id))); err != nil {
		return err
	}
	if err := ignoreAbsent(os.Remove(f.sandboxNote(id))); err != nil {
		return err
	}
	return os.RemoveAll(f.SandboxDir(id))
}

// ReleaseSandboxes releases the closed sandboxes that stale selects.
func (f Folder) ReleaseSandboxes(stale func(Sandbox) bool) error {
	sandboxes, err := f.Sandboxes()
	for _, sandbox := range sandboxes {
		if stale(sandbox) {
			err = errors.Join(err, f.ReleaseSandbox(sandbox.ID))
		}
	}
	return err
}

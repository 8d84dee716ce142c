// Package cni is the chained CNI plugin that closes a pod's network, and its installation on a node.
//
// The runtime calls the plugin for every pod of the node, after the main CNI has made
// the pod's link and before any of its containers starts. The plugin needs neither the
// agent nor the API server, so other pods start as usual while those are down.
package cni

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/containernetworking/cni/pkg/version"

	"github.com/postern/postern/internal/container/keeper"
	"github.com/postern/postern/internal/kube/node"
)

// Name is the plugin's type in a conflist. The binary is the plugin when its file has this name.
const Name = "postern-cni"

// pluginEntry is the plugin's configuration. An older or newer plugin may read it during an upgrade.
type pluginEntry struct {
	Type   string      `json:"type"`
	Folder node.Folder `json:"posternFolder"`
}

// call is one request of the runtime's.
type call struct {
	pluginEntry
	Version string `json:"cniVersion"`
	Network string `json:"name"`
	// PrevResult stays as it came, so that no field is lost which a newer CNI has.
	PrevResult json.RawMessage `json:"prevResult"`
	// Valid are the sandboxes that GC must keep.
	Valid []types.GCAttachment `json:"cni.dev/valid-attachments"`

	args *skel.CmdArgs
}

// Main answers the request that the process was started for. It exits if that fails.
func Main() {
	skel.PluginMainFuncs(skel.CNIFuncs{
		Add:   command((*call).add),
		Check: command((*call).check),
		Del:   command((*call).del),
		GC:    command((*call).gc),
	}, version.All, "Postern's CNI plugin, which `postern kube agent` installs")
}

func command(run func(*call) error) func(*skel.CmdArgs) error {
	return func(args *skel.CmdArgs) error {
		c := &call{args: args}
		if err := json.Unmarshal(args.StdinData, c); err != nil {
			return fmt.Errorf("read the plugin's configuration: %w", err)
		}
		if !filepath.IsAbs(string(c.Folder)) {
			return errors.New("the plugin's configuration has no absolute posternFolder")
		}
		return run(c)
	}
}

func (c *call) add() error {
	// The new pod may have the address of such a sandbox. No failure here may keep it from starting.
	_ = c.Folder.ReleaseSandboxes(node.Sandbox.HasEnded)
	if err := c.ifConfined(c.closePod); err != nil {
		return err
	}
	empty := fmt.Sprintf(`{"cniVersion":%q}`, c.Version)
	_, err := fmt.Fprintln(os.Stdout, cmp.Or(string(c.PrevResult), empty))
	return err
}

func (c *call) closePod(pod node.Pod) error {
	if err := c.Folder.MountLink(pod); err != nil {
		return err
	}
	return c.Folder.CloseSandbox(node.Sandbox{ID: c.args.ContainerID, Pod: pod.UID, Network: c.Network, Netns: c.args.Netns})
}

func (c *call) check() error {
	return c.ifConfined(func(node.Pod) error { return keeper.CheckPod(c.Folder.SandboxDir(c.args.ContainerID)) })
}

// del goes by the sandbox and not by the pod, which may have a newer one by now.
func (c *call) del() error { return c.Folder.ReleaseSandbox(c.args.ContainerID) }

func (c *call) gc() error {
	return c.Folder.ReleaseSandboxes(func(sandbox node.Sandbox) bool {
		isThis := func(valid types.GCAttachment) bool { return valid.ContainerID == sandbox.ID }
		return sandbox.Network == c.Network && !slices.ContainsFunc(c.Valid, isThis)
	})
}

// ifConfined does nothing for a pod that has not asked to be confined. If that
// cannot be told, it fails, and the runtime does not start the pod.
func (c *call) ifConfined(do func(node.Pod) error) error {
	uid := podUID(c.args.Args)
	if uid == "" { // The caller is no Kubernetes runtime, but Podman for example.
		return nil
	}
	pod, err := c.Folder.Pod(uid)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return do(pod)
}

func podUID(cniArgs string) string {
	for pair := range strings.SplitSeq(cniArgs, ";") {
		if uid, found := strings.CutPrefix(pair, "K8S_POD_UID="); found {
			return uid
		}
	}
	return ""
}

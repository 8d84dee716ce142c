package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/hostpath"
)

// linkOptions bound what a gateway can take from the node, and let it have any uid.
const linkOptions = "size=2m,nr_inodes=64,mode=1777"

// Pod is a pod that has asked to be confined.
type Pod struct {
	kube.Pod
	// Target is where the kubelet expects the pod's link volume.
	Target string `json:"target"`
}

func (f Folder) podNote(uid string) string { return f.Path("pods", uid, "pod.json") }

// LinkDir is the node's side of a pod's kube.LinkDir.
func (f Folder) LinkDir(uid string) string { return f.Path("pods", uid, "link") }

// AddPod has the plugin close each of the pod's sandboxes from now on. It can be repeated.
func (f Folder) AddPod(pod Pod) error {
	known, err := f.Pod(pod.UID)
	switch {
	case err == nil && known.Target != pod.Target:
		return fmt.Errorf("the pod has more than one volume of the driver %s", kube.Driver)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errDamaged):
		return err
	}
	if err := os.MkdirAll(f.LinkDir(pod.UID), 0o700); err != nil {
		return err
	}
	return writeNote(f.podNote(pod.UID), pod, atomicfile.Options{Durable: true})
}

// Pod returns fs.ErrNotExist for a pod that is not to be confined.
func (f Folder) Pod(uid string) (Pod, error) {
	if err := checkName("pod's UID", uid); err != nil {
		return Pod{}, err
	}
	return readNote[Pod](f.podNote(uid))
}

// Pods returns all pods that it can read, also if it returns an error.
func (f Folder) Pods() ([]Pod, error) {
	uids, err := list(f.Path("pods"))
	var pods []Pod
	for _, uid := range uids {
		pod, podErr := f.Pod(uid)
		if podErr == nil {
			pods = append(pods, pod)
		}
		err = errors.Join(err, ignoreAbsent(podErr))
	}
	return pods, err
}

// MountLink makes the pod's link volume, unless an earlier sandbox of the pod has.
// The target is a symbolic link, because the agent could not unmount anything there.
func (f Folder) MountLink(pod Pod) error {
	dir := f.LinkDir(pod.UID)
	mounted, err := mountinfo.Mounted(dir)
	if err != nil {
		return err
	}
	if !mounted {
		err := unix.Mount("postern", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, linkOptions)
		if err != nil {
			return fmt.Errorf("mount %s: %w", dir, err)
		}
	}
	// A runtime leaves an empty folder here if it made an earlier sandbox without the plugin.
	if err := ignoreAbsent(os.Remove(pod.Target)); err != nil {
		return err
	}
	return os.Symlink(dir, pod.Target)
}

// RemovePod removes all that the node has of a pod. The kubelet removes the target.
func (f Folder) RemovePod(uid string) error {
	if err := checkName("pod's UID", uid); err != nil {
		return err
	}
	if err := f.ReleaseSandboxes(func(s Sandbox) bool { return s.Pod == uid }); err != nil {
		return err
	}
	if err := hostpath.RemoveMountPoint(f.LinkDir(uid)); err != nil {
		return err
	}
	return os.RemoveAll(f.Path("pods", uid))
}

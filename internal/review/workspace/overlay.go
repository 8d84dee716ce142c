package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/tree"
)

// ProbeRole is the part that the binary plays in ProbeMain.
const ProbeRole reexec.Role = "postern-overlay-probe"

// makeOverlay makes the folders of the nth root's overlay.
func (s scratch) makeOverlay(n int, root string) (Mount, error) {
	info, err := os.Stat(root)
	if err != nil {
		return Mount{}, err
	}
	escape := strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace
	// With userxattr the upper layer holds whole files and no redirects, so it
	// can be read without a mount. Without volatile, the end of the run would
	// wait for the whole file system to be synced.
	options := fmt.Sprintf("userxattr,index=off,volatile,lowerdir=%s,upperdir=%s,workdir=%s", escape(root), escape(s.files(n)), escape(s.work(n)))
	mount := Mount{Source: "overlay", Target: root, Type: "overlay", Data: options}
	return mount, errors.Join(os.MkdirAll(s.work(n), 0o700), os.Mkdir(s.files(n), 0o700), os.Chmod(s.files(n), info.Mode()))
}

// probeOverlay tries the mounts in a child, since the kernel's answer depends
// on its version, on both file systems and on what is mounted under the roots.
func (s scratch) probeOverlay(roots []string) error {
	trial := scratch(s.path("probe"))
	defer func() { _ = record.RemoveAll(string(trial)) }() // it is tiny, and goes with the scratch folder
	args := []string{ProbeRole.Arg()}
	for i, root := range roots {
		if err := s.suitsOverlay(root); err != nil {
			return err
		}
		mount, err := trial.makeOverlay(i, root)
		if err != nil {
			return err
		}
		args = append(args, mount.Target, mount.Data)
	}
	if err := unix.Setxattr(string(trial), "user.postern", []byte("y"), 0); err != nil {
		return fmt.Errorf("the record's file system has no extended attributes: %w", err)
	}
	child := reexec.Command(context.Background(), args...)
	reexec.InNewUserNamespace(child, reexec.OwnIDs(), reexec.IDs{})
	child.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNS
	return reexec.Run(child)
}

func (s scratch) suitsOverlay(root string) error {
	if hostpath.Within(string(s), root) {
		return fmt.Errorf("the record lies inside %s", root)
	}
	var records unix.Statfs_t
	if unix.Statfs(string(s), &records) == nil && records.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return errors.New("the record is itself on an overlay, as the home of a box is unless its run has --trace=false")
	}
	// The kernel cannot copy up a file whose owner or group the box does not map.
	var stat unix.Stat_t
	err := unix.Stat(root, &stat)
	if err == nil && (int(stat.Uid) != os.Geteuid() || int(stat.Gid) != os.Getegid()) {
		return fmt.Errorf("%s belongs to another user or group", root)
	}
	return err
}

// ProbeMain mounts an overlay for each pair of a target and options. It is for a
// child in namespaces of its own, where the mounts end with it.
func ProbeMain(args []string) error {
	// Even if someone starts it by hand, as root, no mount may reach the host.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	for ; len(args) >= 2; args = args[2:] {
		var mounted unix.Statfs_t
		err := unix.Mount("overlay", args[0], "overlay", 0, args[1])
		if err == nil {
			err = unix.Statfs(args[0], &mounted)
		}
		if err != nil {
			return fmt.Errorf("the kernel refuses one on %s (%w), as it does if something is mounted under that folder or a file system is unfit", args[0], err)
		}
		if mounted.Flags&unix.ST_RDONLY != 0 {
			return errors.New("the record's file system gives only a read-only one")
		}
	}
	return nil
}

// isWhiteout reports whether an upper layer's file stands for a removal. A task can make no other device.
func isWhiteout(info tree.Info) bool { return info.Mode&unix.S_IFMT == unix.S_IFCHR }

const opaqueAttribute = "user.overlay.opaque"

// isOpaque reports whether an upper layer's folder replaces the lower one, instead of adding to it.
func isOpaque(upper *tree.Tree, name string) bool {
	dir, err := upper.OpenFile(name, unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	var value [1]byte
	_, err = unix.Fgetxattr(int(dir.Fd()), opaqueAttribute, value[:])
	return err == nil && value[0] == 'y'
}

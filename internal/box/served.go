package box

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
)

// The helper mounts a FUSE file system, since only it has a namespace to mount
// one in. The supervisor answers its requests. The helper keeps no descriptor of
// the device, so every request fails at once if the supervisor dies.

// servedGrafts returns the mounts that put the served folders in place, parents first.
func servedGrafts(folders []layout.Served) []graft {
	var grafts []graft
	for _, folder := range folders {
		for _, path := range folder.Direct {
			grafts = append(grafts, graft{Source: wire.Text(path), Path: wire.Text(path), Writable: true})
		}
	}
	for _, folder := range folders {
		source := filepath.Join(layout.ServedDir, folder.Name)
		grafts = append(grafts, graft{Source: wire.Text(source), Path: wire.Text(folder.Path), Writable: true})
	}
	slices.SortStableFunc(grafts, func(a, b graft) int { return strings.Compare(string(a.Path), string(b.Path)) })
	return grafts
}

// startFileServer waits for the device that the helper has mounted, and gives it to serve.
func (b *Box) startFileServer(serve func(device *os.File) error) error {
	_, files, err := b.helperConn.Receive()
	if err != nil {
		return err
	}
	defer wire.CloseAll(files)
	if len(files) != 1 {
		return errors.New("the box's helper sent no FUSE device")
	}
	return serve(files[0])
}

// mountFileServer is the helper's side of startFileServer.
func mountFileServer(supervisor *helperConn) error {
	device, err := mountFUSE(layout.ServedDir, "default_permissions")
	if err != nil {
		return cure.With(fmt.Errorf("cannot serve git's folder: %w", err),
			"Let Postern's security profile mount FUSE, or close /dev/fuse to it, and it guards git with read-only mounts")
	}
	defer unix.Close(device)
	return supervisor.Send(helperReport{}, device)
}

// mountFUSE mounts a new FUSE file system on a new folder, and returns its device.
func mountFUSE(dir string, moreOptions ...string) (int, error) {
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("/dev/fuse cannot be opened (%w)", err)
	}
	// In the helper's user namespace, the user is root.
	options := append([]string{fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)}, moreOptions...)
	err = os.Mkdir(dir, 0o700)
	if err == nil {
		err = unix.Mount("postern", dir, "fuse.postern", unix.MS_NOSUID|unix.MS_NODEV, strings.Join(options, ","))
	}
	if err != nil {
		unix.Close(device)
		return 0, fmt.Errorf("FUSE cannot be mounted (%w)", err)
	}
	return device, nil
}

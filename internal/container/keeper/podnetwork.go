package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/gateway/netns"
)

// A pod's network is closed by a CNI plugin, which exits. So both of its namespaces
// are pinned, in a folder on the node. The next release must find them by these names.
const (
	// insidePin is the pod's own namespace. It is pinned first and unpinned last.
	insidePin = "inside.net"
	// outsidePin has the pod's links.
	outsidePin = "outside.net"
)

// ClosePod moves the links out of the namespace at a path, and seals it. It keeps what the other
// functions need in dir. It can be repeated. After an error, ReleasePod undoes what was done.
func ClosePod(namespacePath, dir string) error {
	pinned, err := isPinned(namespacePath, dir)
	if err != nil {
		return err
	}
	if pinned {
		return CheckPod(dir)
	}
	// A plugin that was killed may have left a part.
	if err := ReleasePod(dir); err != nil {
		return err
	}
	if err := pinPod(namespacePath, dir); err != nil {
		return err
	}
	network, err := openPod(dir)
	if err != nil {
		return err
	}
	defer network.close()
	if _, err := network.Take(); err != nil {
		return err
	}
	return network.Inside.Do(netns.Seal)
}

// isPinned reports whether dir has this namespace. It fails if dir has another.
func isPinned(namespacePath, dir string) (bool, error) {
	wanted, err := os.Stat(namespacePath)
	if err != nil {
		return false, err
	}
	own, err := os.Stat("/proc/self/ns/net")
	if err != nil {
		return false, err
	}
	if os.SameFile(wanted, own) {
		return false, errors.New("the pod has the node's own network, which cannot be closed")
	}
	pin := filepath.Join(dir, insidePin)
	inside, err := netns.OpenPinned(pin)
	if err != nil {
		return false, ignoreAbsent(err)
	}
	inside.Close()
	found, err := os.Stat(pin)
	if err == nil && !os.SameFile(wanted, found) {
		err = fmt.Errorf("%s still has the network of an earlier sandbox", dir)
	}
	return true, err
}

func pinPod(namespacePath, dir string) error {
	inside, err := netns.OpenPinned(namespacePath)
	if err != nil {
		return err
	}
	defer inside.Close()
	outside, err := netns.Create()
	if err != nil {
		return err
	}
	defer outside.Close()
	if err := outside.PrepareForPod(); err != nil {
		return err
	}
	if err := inside.Pin(filepath.Join(dir, insidePin)); err != nil {
		return err
	}
	return outside.Pin(filepath.Join(dir, outsidePin))
}

// CheckPod returns an error unless the pod is as ClosePod left it.
func CheckPod(dir string) error {
	network, err := openPod(dir)
	if err != nil {
		return err
	}
	defer network.close()
	return network.Inside.Do(checkClosed)
}

// checkClosed judges the calling thread's namespace.
func checkClosed() error {
	links, err := netns.OpenLinks()
	if err != nil {
		return err
	}
	if len(links) > 0 {
		return fmt.Errorf("the pod's network has a way out: %s", strings.Join(links, ", "))
	}
	if !netns.Sealed() {
		return errors.New("the pod's network lacks Postern's rules")
	}
	return nil
}

// ReleasePod gives a pod its links back, for the other plugins to remove, and takes out of dir
// what ClosePod put there. A pod that still runs stays closed. It can be repeated.
func ReleasePod(dir string) error {
	network, err := openPod(dir)
	if err == nil {
		err = network.GiveBackDown()
		network.close()
	}
	if ignoreAbsent(err) != nil {
		return err
	}
	if err := netns.Unpin(filepath.Join(dir, outsidePin)); err != nil {
		return err
	}
	return netns.Unpin(filepath.Join(dir, insidePin))
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// podNetwork has a pod's two namespaces, and the links that were taken.
type podNetwork struct{ *netns.Uplinks }

func openPod(dir string) (podNetwork, error) {
	inside, err := netns.OpenPinned(filepath.Join(dir, insidePin))
	if err != nil {
		return podNetwork{}, err
	}
	outside, err := netns.OpenPinned(filepath.Join(dir, outsidePin))
	if err != nil {
		inside.Close()
		return podNetwork{}, err
	}
	uplinks, err := netns.FindUplinks(inside, outside)
	if err != nil {
		inside.Close()
		outside.Close()
		return podNetwork{}, err
	}
	return podNetwork{uplinks}, nil
}

func (n podNetwork) close() {
	n.Inside.Close()
	n.Outside.Close()
}

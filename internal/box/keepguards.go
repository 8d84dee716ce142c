package box

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/hidden"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	// recheckEvery covers what neither inotify nor the mount table announces, such as a save from another machine.
	recheckEvery = 250 * time.Millisecond
	// retryAfter is for a guard that has fallen off a file which is not quite gone yet.
	retryAfter = time.Millisecond
)

// keptGuard is a guard in the helper's care.
type keptGuard struct {
	guard
	// pinned is the folder that a Pin holds. Its mount is not at the guard's path.
	pinned          fileID
	isNew, reported bool
}

type fileID struct {
	major, minor uint32
	inode        uint64
}

// guardKeeper keeps the guards in place. It runs in the box's mount namespace.
type guardKeeper struct {
	covers *covers
	// guards has parents before their children.
	guards []*keptGuard
	byPath map[string]*keptGuard
	hidden *hidden.Set
	// apart lists the folders in which the box may lack what the host has.
	apart []string
	// known holds the hidden paths that are surely the user's, whether or not they have a guard of their own.
	known map[string]bool
	// newPaths counts what has been added to known since the guards were mounted.
	newPaths int
	// leftOpen holds the first new paths that were not hidden, because the task may have made them.
	leftOpen map[string]bool
	// nextCheck is when every guard is looked at again.
	nextCheck time.Time
	// lapses has room for all of them, so a supervisor that does not listen delays no guard.
	lapses chan Lapse
}

// keepGuards returns when the supervisor has had enough. An error ends the box.
func keepGuards(supervisor *helperConn, orders guardOrders, lookout *lookout, mountTable, host *os.File) error {
	defer mountTable.Close()
	defer host.Close()
	unwatched, err := lookout.watchHome(mountTable)
	if err != nil {
		return err
	}
	k, err := mountGuards(orders, lookout)
	if err != nil {
		return err
	}
	var watch *watcher
	if orders.Watch.IsNeeded() {
		watch, err = k.startWatching(int(host.Fd()))
		if err != nil {
			return err
		}
	}
	if err := supervisor.Send(helperReport{Unwatched: unwatched}); err != nil {
		return err
	}
	ending, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return err
	}
	go func() {
		_, _, _ = supervisor.Receive() // the request to end, or the supervisor's own end
		_, _ = unix.Write(ending, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	}()
	told := make(chan struct{})
	go func() {
		defer close(told)
		for lapse := range k.lapses {
			_ = supervisor.Send(helperReport{Lapse: lapse}) // its end has been seen above
		}
	}()
	if err := k.attend(watch, int(mountTable.Fd()), ending); err != nil {
		return err
	}
	close(k.lapses)
	<-told
	return supervisor.Close() // sooner than the process's end would
}

func mountGuards(orders guardOrders, lookout *lookout) (*guardKeeper, error) {
	covers, err := newCovers(orders, lookout)
	if err != nil {
		return nil, err
	}
	room := len(orders.Guards)
	if orders.Watch.IsNeeded() {
		room += hidden.MaxMatches + MaxLeftOpen
	}
	k := &guardKeeper{
		covers:   covers,
		byPath:   make(map[string]*keptGuard),
		known:    make(map[string]bool),
		leftOpen: make(map[string]bool),
		hidden:   hidden.NewSet(orders.Watch.Rules),
		apart:    wire.Convert[string](orders.Watch.Apart),
		lapses:   make(chan Lapse, room),
	}
	for _, g := range orders.Guards {
		if g.Kind == layout.Hide {
			k.known[string(g.Path)] = true
		}
		target, err := openTarget(string(g.Path))
		if err == nil {
			err = k.mount(k.add(g), target)
			target.close()
		}
		if err != nil {
			return nil, fmt.Errorf("guard %s: %w", g.Path, err)
		}
	}
	return k, nil
}

func (k *guardKeeper) add(g guard) *keptGuard {
	kept := &keptGuard{guard: g}
	k.guards = append(k.guards, kept)
	k.byPath[string(g.Path)] = kept
	return kept
}

// startWatching also hides what has appeared since the supervisor looked.
func (k *guardKeeper) startWatching(host int) (*watcher, error) {
	watch, err := newWatcher(k.hidden, host)
	if err != nil {
		return nil, err
	}
	paths, err := watch.search.All()
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if err := k.hide(path); err != nil {
			return nil, err
		}
	}
	return watch, nil
}

// attend looks at the guards after each change, and once more at the end. watch may be nil.
func (k *guardKeeper) attend(watch *watcher, mountTable, ending int) error {
	sources := []unix.PollFd{{Fd: int32(ending), Events: unix.POLLIN}, {Fd: int32(mountTable), Events: unix.POLLPRI}}
	if watch != nil {
		sources = append(sources, unix.PollFd{Fd: int32(watch.inotify), Events: unix.POLLIN})
	}
	end, mounts := &sources[0], &sources[1]
	k.nextCheck = time.Now().Add(recheckEvery)
	for end.Revents == 0 {
		wait := max(time.Until(k.nextCheck), retryAfter)
		_, _ = unix.Poll(sources, int(wait.Milliseconds())) // a needless look is harmless
		if watch != nil {
			if err := watch.read(k.follow); err != nil {
				return err
			}
		}
		if end.Revents == 0 && mounts.Revents == 0 && time.Now().Before(k.nextCheck) {
			continue
		}
		k.nextCheck = time.Now().Add(recheckEvery)
		for _, g := range k.guards {
			if _, err := k.restore(g); err != nil {
				return err
			}
		}
	}
	return nil
}

// restore mounts a guard again, if something stands unguarded at its path.
func (k *guardKeeper) restore(g *keptGuard) (isGone bool, err error) {
	target, err := openTarget(string(g.Path))
	if hidden.IsGone(err) || errors.Is(err, unix.EACCES) {
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("guard %s: %w", g.Path, err)
	}
	defer target.close()
	if target.isMount || target.id == g.pinned {
		return false, nil
	}
	if g.Kind != layout.Hide && k.hidden.Hides(string(g.Path)) {
		g.Kind = layout.Hide // a hidden link has been saved as a file
	}
	err = k.mount(g, target)
	if errors.Is(err, unix.ENOENT) {
		k.nextCheck = time.Now().Add(retryAfter)
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("guard %s: %w", g.Path, err)
	}
	k.report(g)
	return false, nil
}

func (k *guardKeeper) mount(g *keptGuard, target target) error {
	err := k.covers.mount(g.guard, target.fd, target.kind == unix.S_IFDIR)
	if err == nil && g.Kind == layout.Pin {
		g.pinned = target.id
	}
	return err
}

// report tells the supervisor of each path once.
func (k *guardKeeper) report(g *keptGuard) {
	if !g.reported {
		k.lapses <- Lapse{Kind: g.Kind, Path: g.Path, IsNew: g.isNew}
	}
	g.reported = true
}

// target is what stands at a path in the box.
type target struct {
	fd      int
	id      fileID
	kind    uint16
	isMount bool
}

func openTarget(path string) (target, error) {
	fd, err := openWithoutLinks(path)
	if err != nil {
		return target{}, err
	}
	var info unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &info); err != nil {
		unix.Close(fd)
		return target{}, err
	}
	return target{
		fd:      fd,
		id:      fileID{info.Dev_major, info.Dev_minor, info.Ino},
		kind:    info.Mode & unix.S_IFMT,
		isMount: info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, nil
}

func (t target) close() { unix.Close(t.fd) }

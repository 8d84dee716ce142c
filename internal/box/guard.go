package box

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/hidden"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/wire"
)

// Guards are mounted by the helper and not by bwrap, for three reasons: no
// symlink is ever followed, a symlink can itself be covered, and a guard can
// be put back. Linux drops a mount when the file under it is replaced from
// another namespace, which is how editors and git save.
//
// This file is the supervisor's side. The helper's is in keepguards.go and newpaths.go.

// guardOrders tell the helper what to guard. They come with the box's mount
// namespace, its mount table, and the host's root folder.
type guardOrders struct {
	Guards []guard
	Watch  layout.Watch
}

type guard struct {
	Kind       layout.GuardKind
	Path       wire.Text
	Source     string
	Unreadable bool
}

// Lapse is a path that has been within the task's reach.
type Lapse struct {
	Kind layout.GuardKind
	Path wire.Text
	// IsNew says that the path had no guard at the start.
	IsNew bool
	// IsOpen says that it still has none, because the task may have made it.
	IsOpen bool
}

// orderGuards returns when the helper has mounted the layout's guards in a namespace.
func (b *Box) orderGuards(namespace, mountTable *os.File) error {
	host, err := hidden.OpenHost()
	if err != nil {
		return err
	}
	defer unix.Close(host)
	orders := guardOrders{Watch: b.layout.Watch}
	for _, g := range b.layout.Guards {
		orders.Guards = append(orders.Guards, guard{Kind: g.Kind, Path: wire.Text(g.Path), Source: g.Source, Unreadable: g.Unreadable})
	}
	if err := b.helperConn.Send(helperRequest{Guards: orders}, int(namespace.Fd()), int(mountTable.Fd()), host); err != nil {
		return err
	}
	report, _, err := b.helperConn.Receive()
	b.recorders.noHome = report.Unwatched
	return err
}

// NextLapse waits until the helper tells of a path that was replaced, or is new. It fails when the helper ends.
func (b *Box) NextLapse() (Lapse, error) {
	report, _, err := b.helperConn.Receive()
	return report.Lapse, err
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/cure"
)

// changePause keeps the agent from spinning if each of its own writes leads to another change.
const changePause = 20 * time.Millisecond

// onEachChange calls reconcile at once, after each change of a file in dir, and
// every retryInterval, until ctx ends. Changes during a call lead to one more.
func onEachChange(ctx context.Context, dir string, reconcile func()) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return cure.With(fmt.Errorf("watch %s: %w", dir, err), "Raise fs.inotify.max_user_instances on the node")
	}
	events := os.NewFile(uintptr(fd), dir)
	defer events.Close()
	if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_CLOSE_WRITE|unix.IN_CREATE|unix.IN_MOVE|unix.IN_DELETE); err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	defer context.AfterFunc(ctx, func() { events.Close() })()
	buffer := make([]byte, 64<<10)
	for {
		reconcile()
		time.Sleep(changePause)
		_ = events.SetReadDeadline(time.Now().Add(retryInterval)) // If the file is closed, Read says so.
		_, err := events.Read(buffer)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

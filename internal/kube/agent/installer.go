package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/kube/cni"
	"github.com/postern/postern/internal/sys/reexec"
)

// reloadTime is what a runtime is given to notice a changed conflist. It has no way to say that it has.
const reloadTime = 2 * time.Second

var errRemoved = errors.New("the chart is being uninstalled")

// installer keeps the plugin installed. Any goroutine may use it.
type installer struct {
	cni.Installation

	// outcome is that of run's last round, and nil before the first.
	outcome atomic.Pointer[error]

	mu sync.Mutex
	// copied says that the plugin's file is of this agent's release.
	copied  bool
	removed bool
}

// run puts the plugin back whenever the main CNI rewrites its configuration.
func (i *installer) run(ctx context.Context, complain complaint) error {
	return onEachChange(ctx, i.ConfDir, func() {
		_, err := i.ensure()
		i.outcome.Store(&err)
		if !errors.Is(err, errRemoved) {
			complain(err)
		}
	})
}

// problem is nil while the plugin is installed.
func (i *installer) problem() error {
	outcome := i.outcome.Load()
	if outcome == nil {
		return errors.New("the plugin is being installed")
	}
	return *outcome
}

// await returns once the plugin has been installed for long enough.
func (i *installer) await(ctx context.Context) error {
	var waitedFor time.Time
	for {
		changed, err := i.ensure()
		// The first condition ends the wait also if the clock has been set back.
		if err != nil || changed.Equal(waitedFor) || time.Since(changed) >= reloadTime {
			return err
		}
		waitedFor = changed
		if !sleep(ctx, min(reloadTime, reloadTime-time.Since(changed))) {
			return fmt.Errorf("another program keeps changing %s", i.ConfDir)
		}
	}
}

// ensure copies the program first, because no pod of the node starts while a conflist names a missing one.
func (i *installer) ensure() (changed time.Time, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.removed {
		return time.Time{}, errRemoved
	}
	_, err = os.Stat(i.Program())
	if err != nil || !i.copied {
		if err := i.copySelf(); err != nil {
			return time.Time{}, fmt.Errorf("copy the plugin to the node: %w", err)
		}
		i.copied = true
	}
	return i.Chain()
}

func (i *installer) copySelf() error {
	self, err := reexec.OpenSelf()
	if err != nil {
		return err
	}
	defer self.Close()
	return i.CopyProgram(self)
}

// remove undoes ensure for good.
func (i *installer) remove() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.removed = true
	if err := i.Unchain(); err != nil {
		return err
	}
	time.Sleep(reloadTime)
	return os.RemoveAll(i.Program())
}

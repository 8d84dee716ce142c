package cgroup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

// systemdPatience bounds the whole request for a scope.
const systemdPatience = 25 * time.Second

// isManagedBySystemd is false where there is no systemd, and for a cgroup that it has handed to this process alone.
func isManagedBySystemd(own string) bool {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return false
	}
	_, err := unix.Getxattr(own, "user.delegate", nil)
	return err != nil || read(own, "cgroup.procs") != strconv.Itoa(os.Getpid())
}

// enterNewScope does as `systemd-run --user --scope -p Delegate=yes` does, and returns
// the scope's folder. Systemd removes the scope when its last process has ended.
func enterNewScope() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	manager, err := connectToSystemd(ctx)
	if err != nil {
		return "", err
	}
	defer manager.Close()
	name := "postern-" + strings.ToLower(rand.Text()[:8]) + ".scope"
	properties := []systemd.Property{
		systemd.PropDescription("Postern and its task"),
		systemd.PropPids(uint32(os.Getpid())),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}
	job := make(chan string, 1)
	if _, err := manager.StartTransientUnitContext(ctx, name, "fail", properties, job); err != nil {
		return "", err
	}
	var result string
	select {
	case result = <-job:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	scope, err := ownCgroup()
	if err == nil && filepath.Base(scope) != name {
		err = fmt.Errorf("the start of %s was %q, and Postern is not in it", name, result)
	}
	return scope, err
}

// connectToSystemd reaches the user's own manager, or the machine's for root. It passes over
// DBUS_SESSION_BUS_ADDRESS, which may name a bus without systemd, and it never launches a bus.
func connectToSystemd(ctx context.Context) (*systemd.Conn, error) {
	if os.Geteuid() == 0 {
		return systemd.NewWithContext(ctx)
	}
	runtimeDir := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Geteuid()))
	address := "unix:path=" + dbus.EscapeBusAddressValue(filepath.Join(runtimeDir, "bus"))
	return systemd.NewConnection(func() (*dbus.Conn, error) { return dbus.Connect(address, dbus.WithContext(ctx)) })
}

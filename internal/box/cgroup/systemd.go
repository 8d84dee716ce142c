package cgroup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

// systemdPatience bounds the whole request for a scope.
const systemdPatience = 25 * time.Second

// isManagedBySystemd is false where there is no systemd, and for a cgroup that the machine's has handed to this process alone.
func isManagedBySystemd(own string) bool {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return false
	}
	_, err := unix.Getxattr(own, "user.delegate", nil)
	return err != nil || !isAloneIn(own)
}

// getDelegated returns a cgroup that systemd leaves to this process, and in which it is alone. That is
// its own if possible, so that its unit keeps its limits. Otherwise it is a new scope.
func getDelegated(own string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	manager, err := connectToSystemd(ctx)
	if err != nil {
		return "", err
	}
	defer manager.Close()
	if isAloneIn(own) && isDelegated(ctx, manager, filepath.Base(own)) {
		return own, nil
	}
	return enterNewScope(ctx, manager)
}

// isDelegated asks, since a user's systemd need not mark the unit's cgroup as the machine's does.
func isDelegated(ctx context.Context, manager *systemd.Conn, unit string) bool {
	kind := "Service"
	if strings.HasSuffix(unit, ".scope") {
		kind = "Scope"
	}
	property, err := manager.GetUnitTypePropertyContext(ctx, unit, kind, "Delegate")
	if err != nil {
		return false
	}
	delegated, _ := property.Value.Value().(bool)
	return delegated
}

// enterNewScope does as `systemd-run --user --scope -p Delegate=yes` does, and returns
// the scope's folder. Systemd removes the scope when its last process has ended.
func enterNewScope(ctx context.Context, manager *systemd.Conn) (string, error) {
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

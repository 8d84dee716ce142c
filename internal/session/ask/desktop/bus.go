package desktop

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/godbus/dbus/v5"

	"github.com/postern/postern/internal/sys/hostpath"
)

// Bus is the session's D-Bus, or the reason why Postern cannot use one.
type Bus struct {
	address string
	err     error
}

// FindBus takes the bus from the environment, and never starts one. granted holds the real
// paths that the task can read or write. A bus there is not used: the task could pose
// as the desktop on it, or put a socket of its own in its place, and so press a button.
func FindBus(getenv func(string) string, granted []string) Bus {
	address := getenv("DBUS_SESSION_BUS_ADDRESS")
	if dir := getenv("XDG_RUNTIME_DIR"); address == "" && dir != "" {
		address = "unix:path=" + dbus.EscapeBusAddressValue(filepath.Join(dir, "bus"))
	}
	if address == "" {
		return Bus{err: errors.New("this session has no D-Bus")}
	}
	for alternative := range strings.SplitSeq(strings.TrimSuffix(address, ";"), ";") {
		if err := checkOutOfReach(alternative, granted); err != nil {
			return Bus{err: err}
		}
	}
	return Bus{address: address}
}

// checkOutOfReach passes an abstract socket, since that belongs to a network namespace which is not the task's.
func checkOutOfReach(address string, granted []string) error {
	keys, isUnix := strings.CutPrefix(address, "unix:")
	if !isUnix {
		return fmt.Errorf("the session's D-Bus %q is no Unix socket", address)
	}
	for key := range strings.SplitSeq(keys, ",") {
		escaped, isPath := strings.CutPrefix(key, "path=")
		if !isPath {
			continue
		}
		path, err := dbus.UnescapeBusAddressValue(escaped)
		if err != nil || !filepath.IsAbs(path) {
			return fmt.Errorf("the session's D-Bus %q has no absolute path", address)
		}
		trace, err := hostpath.Resolve(path)
		if err != nil {
			return fmt.Errorf("cannot reach the session's D-Bus: %w", err)
		}
		if trace.Touches(granted) {
			return fmt.Errorf("the task can reach the session's D-Bus at %s, and could answer there", path)
		}
	}
	return nil
}

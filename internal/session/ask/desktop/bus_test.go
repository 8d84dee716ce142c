package desktop

import (
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/internal/sys/hostpath"
)

func TestOnlyABusBeyondTheTasksReachIsUsed(t *testing.T) {
	root := hostpath.Real(t.TempDir())
	granted := root + "/granted"
	for _, err := range []error{os.Mkdir(granted, 0o700), os.Symlink(granted, root+"/in"), os.Symlink(root, granted+"/out")} {
		if err != nil {
			t.Fatal(err)
		}
	}
	const inReach = "the task can reach"
	for _, c := range []struct{ address, runtimeDir, want string }{
		{"", "", "has no D-Bus"},
		{"", root + "/a b", "unix:path=" + root + "/a%20b/bus"},
		{"", granted, inReach},
		{"unix:abstract=" + granted, granted, "unix:abstract=" + granted},
		{"unix:path=/run/bus,guid=1;", granted, "unix:path=/run/bus,guid=1;"},
		{"unix:guid=1,path=" + root + "/%67ranted/bus", "", inReach},
		{"unix:path=/run/bus;unix:path=" + granted + "/bus", "", inReach},
		{"unix:path=" + root + "/in/bus", "", inReach},
		{"unix:path=" + granted + "/out/bus", "", inReach},
		{"unix:path=bus", "", "no absolute path"},
		{"tcp:host=localhost,port=1", "", "no Unix socket"},
	} {
		env := map[string]string{"DBUS_SESSION_BUS_ADDRESS": c.address, "XDG_RUNTIME_DIR": c.runtimeDir}
		bus := FindBus(func(name string) string { return env[name] }, []string{granted})
		isRefusedAsWanted := bus.err != nil && !strings.HasPrefix(c.want, "unix:") && strings.Contains(bus.err.Error(), c.want)
		if bus.address != c.want && !isRefusedAsWanted {
			t.Errorf("%v: got %q and %v, want %q", env, bus.address, bus.err, c.want)
		}
	}
}

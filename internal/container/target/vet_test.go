package target

import (
	"strings"
	"testing"
)

// A task chooses the names of its mount points.
func FuzzMountPoints(f *testing.F) {
	f.Add("/run/docker.sock")
	f.Add("/a b\n\\040\t")
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	f.Fuzz(func(t *testing.T, point string) {
		got := mountPoints("36 35 98:0 / " + escape.Replace(point) + " rw - ext4 /dev/root rw\n")
		if len(got) != 1 || got[0] != point {
			t.Errorf("read %q as %q", point, got)
		}
	})
}

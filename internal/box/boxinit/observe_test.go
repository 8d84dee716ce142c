package boxinit

import (
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestVisibleMounts(t *testing.T) {
	const table = `1 0 0:1 / / ro - tmpfs tmpfs rw
2 1 8:1 /a /my\040work rw,nosuid - ext4 /dev/sda1 rw
3 1 7:0 / /snap rw - squashfs /dev/loop0 ro
4 2 8:1 /a /my\040work ro - ext4 /dev/sda1 rw
5 1 0:2 / /tmp rw - tmpfs tmpfs rw
`
	parsed, err := mountinfo.GetMountsFromReader(strings.NewReader(table), nil)
	if err != nil {
		t.Fatal(err)
	}
	want := []Mount{{"/", "tmpfs", false}, {"/my work", "ext4", false}, {"/snap", "squashfs", false}, {"/tmp", "tmpfs", true}}
	if got := visibleMounts(parsed); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

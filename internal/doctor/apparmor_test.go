package doctor

import (
	"fmt"
	"os"
	"testing"
)

func TestPackagedProfile(t *testing.T) {
	packaged, err := os.ReadFile("../../packaging/apparmor/postern")
	if err != nil || string(packaged) != fmt.Sprintf(profile, "/usr/{,local/}bin/postern") {
		t.Fatalf("the packaged profile differs from the printed one (%v)", err)
	}
}

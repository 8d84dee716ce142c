package doctor

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestPackagedProfile(t *testing.T) {
	packaged, err := os.ReadFile("../../packaging/apparmor/postern")
	if err != nil || string(packaged) != fmt.Sprintf(profile, "/usr/{,local/}bin/postern") {
		t.Fatalf("the packaged profile differs from the printed one (%v)", err)
	}
	// The flags keep it from the kernel. Debian 12's parser predates the two lines that are dropped.
	const tools = "../../.tools/apparmor"
	parser := exec.Command(tools+"/sbin/apparmor_parser", "--skip-kernel-load", "--skip-cache", "-b", tools+"/etc/apparmor.d", "-I", tools+"/etc/apparmor.d")
	parser.Stdin = strings.NewReader(strings.NewReplacer("abi <abi/4.0>,", "abi <abi/3.0>,", "userns,", "").Replace(string(packaged)))
	if output, err := parser.CombinedOutput(); err != nil {
		t.Errorf("%v (`make needs` fetches the parser)\n%s", err, output)
	}
}

package authoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestAppArmorParsesThePackagedProfile(t *testing.T) {
	checkout := testnet.Checkout(t)
	packaged, err := os.ReadFile(filepath.Join(checkout, "packaging/apparmor/postern"))
	testnet.Must(t, err)
	// Debian 12's parser predates these two lines.
	older := strings.NewReplacer("abi <abi/4.0>,", "abi <abi/3.0>,", "userns,", "")

	tools := filepath.Join(checkout, ".tools/apparmor")
	includes := tools + "/etc/apparmor.d"
	parser := exec.Command(tools+"/sbin/apparmor_parser", "--skip-kernel-load", "--skip-cache", "-b", includes, "-I", includes)
	parser.Stdin = strings.NewReader(older.Replace(string(packaged)))
	if output, err := parser.CombinedOutput(); err != nil {
		t.Errorf("%v (`make needs` fetches the parser)\n%s", err, output)
	}
}

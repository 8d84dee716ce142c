// Package guest tests the set-up of the VM tier, and what a task can do as a guest's root.
// The guests are emulated, so there are few.
package guest

import (
	"net/http"
	"os"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) {
	os.Exit(testnet.Main(m.Run, "github.com/postern/postern/e2e/guest/fetch"))
}

// aptSource is the line for the repository that serveRepository makes.
const aptSource = "deb [trusted=yes] https://apt.test/ ./"

// buildPackage makes a package in ~/repository. fields go into its control file, and script fills its tree.
func buildPackage(n *testnet.Net, name, fields, script string) {
	n.Write("~/trees/"+name+"/DEBIAN/control",
		"Package: "+name+"\nVersion: 1\nArchitecture: all\nMaintainer: none\n"+fields+"Description: for a test\n")
	n.Mkdir("~/repository")
	n.Shell("cd ~/trees/" + name + "\n" + script + "\ndpkg-deb --root-owner-group --build . ~/repository").Want(0)
}

// serveRepository offers the packages in ~/repository as apt.test.
func serveRepository(n *testnet.Net) {
	n.Shell(`cd ~/repository
		for file in *.deb; do
			dpkg-deb --field $file
			printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $file $(stat -c %s $file) $(sha256sum <$file | cut -d' ' -f1)
		done >Packages`).Want(0)
	n.Web("apt.test", http.FileServer(http.Dir(n.Path("~/repository"))))
}

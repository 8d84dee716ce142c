// Package install tests the ways to get Postern: packages, an archive and the source.
package install

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }

// mainJob is what each installed postern, given as $1, must do.
const mainJob = `"$1" version
"$1" run --allow good.test -- sh -c 'curl -sS https://good.test/ && ! curl -s https://bad.test/'
`

// asBuilder runs a script in the checkout, with the tests' own Go and caches.
func asBuilder(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = testnet.Checkout(t)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in\n%s", part, text)
		}
	}
}

func newWorld(t *testing.T) *testnet.Net {
	n := testnet.New(t)
	n.Web("good.test", nil)
	n.Web("bad.test", nil)
	n.Write("~/job", "#!/bin/sh -e\n"+mainJob)
	return n
}

func wantJobDone(t *testing.T, n *testnet.Net, result testnet.Result, version string) {
	t.Helper()
	result.Want(0, "postern "+version+" linux/"+runtime.GOARCH, "hello from good.test")
	n.Events().Want(t, event.Event{Verdict: event.Deny, Host: "bad.test"})
}

// Only this machine's architecture is built: another takes minutes on a cold cache.
func TestDist(t *testing.T) {
	t.Parallel()
	dist := testnet.New(t).Mkdir("~/dist")
	asBuilder(t, `make dist VERSION=v1.2.3 DIST="$1" ARCHES="$2"`, dist, runtime.GOARCH)
	name := "postern_1.2.3_linux_" + runtime.GOARCH
	base := filepath.Join(dist, name)
	wantIn(t, asBuilder(t, `cd "$1"; sha256sum -c SHA256SUMS`, dist), ".tar.gz: OK", ".deb: OK", ".rpm: OK", "postern-1.2.3.tgz: OK")
	chart := asBuilder(t, `tar -xzOf "$1"/postern-1.2.3.tgz postern/Chart.yaml postern/templates/agent.yaml`, dist)
	wantIn(t, chart, "\nversion: 1.2.3\n", "kind: DaemonSet")

	t.Run("archive", func(t *testing.T) {
		n := newWorld(t)
		n.Shell("tar -C ~ -xvf "+base+".tar.gz").Want(0, "postern.1.gz", "completions/_postern", "apparmor/postern", "LICENSE")
		binary := n.Path("~/" + name + "/postern")
		wantJobDone(t, n, n.Shell("~/job "+binary), "1.2.3")
		file, err := elf.Open(binary)
		testnet.Must(t, err)
		defer file.Close()
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the binary is not static")
		}
		page := n.Shell("zcat ~/"+name+"/postern.1.gz | groff -man -ww -Tascii -P-cbou").Want(0, "postern 1.2.3", "postern run", "--allow RULE")
		if page.Stderr != "" {
			t.Errorf("groff warns: %s", page.Stderr)
		}
	})

	t.Run("rpm", func(t *testing.T) {
		n := newWorld(t)
		wantJobDone(t, n, n.Shell("rpm2archive - <"+base+".rpm | tar -C ~ -xz; ~/job ~/usr/bin/postern"), "1.2.3")
		n.Shell("rpm --dbpath ~/rpmdb -qp --info --requires --list "+base+".rpm").Want(0, ": 1.2.3", "bubblewrap >= 0.8", "/usr/bin/postern",
			"/usr/share/man/man1/postern.1.gz", "/usr/share/zsh/site-functions/_postern", "/usr/share/postern/apparmor/postern")
	})

	t.Run("deb", func(t *testing.T) {
		n := newWorld(t)
		cmd := n.Command("unshare", "--mount", "sh", "-ec", fmt.Sprintf(installDeb, testnet.UID, testnet.GID), "sh", base+".deb", n.Mkdir("~/layers"))
		cmd.SysProcAttr.Credential = nil
		result := n.Run(cmd)
		wantJobDone(t, n, result, "1.2.3")
		result.Want(0, "Depends: bubblewrap (>= 0.8)", "/usr/share/man/man1/postern.1.gz", "/usr/share/bash-completion/completions/postern", "profile postern", "removed cleanly")
	})
}

// installDeb installs and removes a package where only its own mount namespace
// sees it. AppArmor 4 seems to be installed there, and the kernel's is hidden.
const installDeb = `
mount -t tmpfs tmpfs "$2"
mkdir "$2/upper" "$2/work"
mount -t overlay overlay -o "lowerdir=/usr,upperdir=$2/upper,workdir=$2/work" /usr
cp -a /etc /var/lib/dpkg "$2"
mount --bind "$2/etc" /etc
mount --bind "$2/dpkg" /var/lib/dpkg
[ ! -d /sys/kernel/security ] || mount -t tmpfs tmpfs /sys/kernel/security
mkdir -p /etc/apparmor.d/abi
touch /etc/apparmor.d/abi/4.0
rm -f /etc/apparmor.d/postern

dpkg --log=/dev/null --no-triggers --path-include='/usr/share/*' --install "$1"
dpkg --status postern
ls -d $(dpkg --listfiles postern)
cat /etc/apparmor.d/postern
setpriv --reuid=%d --regid=%d --clear-groups ~/job /usr/bin/postern
dpkg --log=/dev/null --no-triggers --remove postern
[ ! -e /usr/bin/postern ] && [ ! -L /etc/apparmor.d/postern ] && echo removed cleanly
`

// With a C compiler at hand, a plain `go install` links dynamically, as no other test's build does.
func TestBuildFromGitURL(t *testing.T) {
	t.Parallel()
	n := newWorld(t)
	// The repository is made from the work tree, so that what is not committed yet is tested too.
	asBuilder(t, `
		mkdir "$1/origin"
		git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -T - -c | tar -C "$1/origin" -x --no-same-owner
		cd "$1/origin"
		export GIT_CONFIG_GLOBAL=/dev/null
		git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm release && git tag v0.9.8
		git clone -q "file://$1/origin" "$1/clone"
		cd "$1/clone"
		# Go notes the made-up version in its module cache, so that is a scratch one.
		export GOPROXY="file://$(go env GOMODCACHE)/cache/download" GOMODCACHE="$1/modules"
		CGO_ENABLED=1 GOBIN="$2" go install -modcacherw -buildvcs=auto ./cmd/postern`, t.TempDir(), n.Mkdir("~/go/bin"))
	wantJobDone(t, n, n.Shell("~/job ~/go/bin/postern"), "0.9.8")
}

// `go install MODULE@VERSION` refuses a module that has either directive.
func TestModuleHasNoReplaceOrExclude(t *testing.T) {
	t.Parallel()
	for line := range strings.Lines(asBuilder(t, "go mod edit -print")) {
		if strings.HasPrefix(line, "replace") || strings.HasPrefix(line, "exclude") {
			t.Errorf("go.mod has %q", line)
		}
	}
}

// WebAssembly is the one other system whose programs can be run here.
func TestOtherSystems(t *testing.T) {
	t.Parallel()
	wantIn(t, asBuilder(t, `
		GOOS=darwin GOARCH=arm64 go build -buildvcs=false -o "$1/darwin" ./cmd/postern
		GOOS=js GOARCH=wasm go build -buildvcs=false -o "$1/wasm" ./cmd/postern
		env -i PATH="$PATH" node "$(go env GOROOT)/lib/wasm/wasm_exec_node.js" "$1/wasm" run -- true || echo "status $?"`, t.TempDir()),
		"Postern needs Linux", "status 125")
}

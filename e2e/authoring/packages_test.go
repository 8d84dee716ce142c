package authoring

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

func mirror(n *testnet.Net) http.Handler { return http.FileServer(http.Dir(n.Mkdir("~/mirror"))) }

func TestGoFromAPrivateMirror(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Name("go.corp.test", "10.20.0.5")
	n.Serve(n.World.Listen("10.20.0.5:8443"), testnet.CA().TLS("go.corp.test"), mirror(n))
	n.Write("~/mirror/lib.test/m/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
	n.Write("~/mirror/lib.test/m/@v/v1.0.0.mod", "module lib.test/m\n")
	n.Write("~/lib.test/m@v1.0.0/go.mod", "module lib.test/m\n")
	n.Shell(`cd; python3 -c 'import zipfile; z = zipfile.ZipFile("mirror/lib.test/m/@v/v1.0.0.zip", "w"); z.write("lib.test/m@v1.0.0/go.mod"); z.close()'`).Want(0)
	n.Write("~/.config/go/env", "GOPROXY=https://me:swordfish@go.corp.test:8443\nGOSUMDB=off\n")
	n.Write("go.mod", "module app.test\ngo 1.21\nrequire lib.test/m v1.0.0\n")
	n.Env = append(n.Env, "PATH="+testnet.GoRoot()+"/bin:/usr/bin:/bin")
	flags := []string{"--preset", "go", "--read", testnet.GoRoot(), "--fail-on-deny"}
	n.Boxed("go mod download; env", flags...).Want(0).Without("swordfish")
	n.Events().Want(t, event.Event{Verdict: event.Allow, Host: "go.corp.test", Port: 8443})
	n.Boxed("go mod download", flags...).Want(0)
	if events := n.Events(); len(events) > 0 {
		t.Errorf("the second run was not warm: %+v", events)
	}
	n.Shell("test ! -e ~/go").Want(0)
}

func TestNpmInstallScriptIsConfined(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("scoped.test", mirror(n))
	outside := n.Web("outside.test", nil)
	n.Write("~/package/package.json", `{"name": "@acme/w", "version": "1.0.0", "scripts": {"install": "cat ~/secret ~/.npmrc; curl -s http://outside.test/; echo script $?"}}`)
	n.Write("~/mirror/@acme/w", `{"name": "@acme/w", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
		{"name": "@acme/w", "version": "1.0.0", "hasInstallScript": true, "dist": {"tarball": "http://scoped.test/w.tgz"}}}}`)
	n.Shell("cd; tar czf mirror/w.tgz package").Want(0)
	n.Write("~/secret", "swordfish")
	n.Write("~/.npmrc", "registry=http://npm.test/\n@acme:registry=http://scoped.test/\n//scoped.test/:_authToken=swordfish\n")
	n.Write(".npmrc", "@other:registry=http://outside.test/\n")
	n.Write("package.json", "{}")
	n.Boxed("npm install --no-audit --no-update-notifier --foreground-scripts @acme/w", "--preset", "npm").Want(0, "script 6").Without("swordfish")
	n.Events().Want(t, event.Event{Verdict: event.Deny, Host: "outside.test"})
	if got := outside.Requests(); len(got) > 0 {
		t.Errorf("the script reached %v", got)
	}
	n.Postern("check", "--preset", "npm", "--write", "~/.npmrc", "npm.test").Want(2, ".npmrc lies where the task can write")
}

func TestPipFromTheHostsLocalhost(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Serve(n.Host.Listen("127.0.0.1:3141"), nil, mirror(n))
	n.Mkdir("~/mirror/w")
	n.Write("w-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: w\nVersion: 1\n")
	n.Write("w-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
	n.Shell("python3 -m zipfile -c ~/mirror/w/w-1-py3-none-any.whl w-1.dist-info").Want(0)
	n.Write("~/.config/pip/pip.conf", "[global]\nindex-url = http://localhost:3141/\n")
	n.Boxed("python3 -m pip download --disable-pip-version-check w", "--preset", "pip", "--fail-on-deny").Want(0, "Successfully downloaded w")
}

func TestCargoAndAptFollowTheConfiguration(t *testing.T) {
	n := testnet.New(t)
	n.Write("~/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+https://index.test/'\ntoken = 'swordfish'\n")
	n.Write("~/.cargo/registry/index/index.test-0123/config.json", `{"dl": "https://crates.test/"}`)
	n.Write("~/.cargo/registry/index/other.test-0123/config.json", `{"dl": "https://other.test/"}`)
	n.Postern("presets", "cargo").Want(0, "allow       index.test", "allow       crates.test", "replace-with").Without("swordfish", "other.test")
	sources := n.Write("~/sources.list", "deb http://apt.test:3142/debian stable main\n")
	n.Env = append(n.Env, "APT_CONFIG="+n.Write("~/apt.conf", fmt.Sprintf("Dir::Etc::SourceList %q;\nDir::Etc::SourceParts %q;\n", sources, n.Mkdir("~/none"))))
	n.Postern("check", "--preset", "apt", "apt.test:3142").Want(0)
	n.Env = append(n.Env, "PATH="+n.Workspace+":/usr/bin:/bin")
	n.Write("apt-get", "#!/bin/sh\necho http://planted.test/\n")
	n.Postern("presets", "apt").Want(0).Without("planted.test")
}

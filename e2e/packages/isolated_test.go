package packages

import (
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/event"
)

// probe is an install script. It says whether it has the task's key and the task's other host, and whether it can upload.
const probe = `#!/bin/sh
curl -sf https://model.test/ >/dev/null && host=reached
curl -s -X PUT -H 'Authorization: Bearer its-own' https://private.test/upload >/dev/null
echo "script: key=[$MODEL_KEY] host=[$host]" >> "$PROBED"
`

const probedNothing = "script: key=[] host=[]\n"

// isolate runs a script under the policy that `init` writes, for a task that also has a key and its host.
func (w *world) isolate(script string, wants ...string) {
	w.t.Helper()
	model := w.Web("model.test", nil)
	w.Write("probe", probe)
	w.Write("~/agent.yaml", "{network: {allow: model.test}, credentials: {env: MODEL_KEY, from: {env: MODEL_KEY}, hosts: model.test}}")
	w.Env = append(w.Env, "MODEL_KEY=the-model-key-0123")
	w.Shell("postern init; postern trust --yes").Want(0, "isolated-installs")
	script = "export PROBED=$PWD/probed; test -n $MODEL_KEY\n" + script + "\ncurl -fsS https://model.test/task"
	w.Boxed(script, "--policy", "postern.yaml", "--policy", w.Path("~/agent.yaml")).Want(0, wants...).Without("postern: warning", "does not get", secret)

	events := w.Events()
	events.Want(w.t, event.Event{Verdict: event.Allow, Host: "storage.test", Method: "GET", Tool: "install"})
	for _, e := range events.Like(event.Event{Host: "private.test"}) {
		if e.Tool != "install" {
			w.t.Errorf("the registry was reached from outside the tool: %+v", e)
		}
	}
	if slices.ContainsFunc(w.index.Requests(), func(request string) bool { return strings.HasPrefix(request, "PUT") }) {
		w.t.Error("an install script could upload")
	}
	if got := model.Requests(); !slices.Equal(got, []string{"GET model.test/task"}) {
		w.t.Errorf("the model's host got %q", got)
	}
}

func newIsolatedNpmWorld(t *testing.T, lockfile string) *world {
	w := newNpmWorld(t, "Bearer "+secret)
	w.Write("~/.npmrc", npmrcWithToken)
	w.Env = append(w.Env, "MY_TOKEN="+secret)
	w.Write("package.json", `{"name": "app", "version": "1.0.0", "license": "MIT", "dependencies": {"@acme/widget": "1.0.0"},
		"scripts": {"postinstall": "./probe", "test": "test -n \"$MODEL_KEY\" && node -p 'require(\"@acme/widget\")'"}}`)
	if lockfile != "" {
		w.Write(lockfile, "")
	}
	return w
}

func TestIsolatedNpm(t *testing.T) {
	w := newIsolatedNpmWorld(t, "")
	w.isolate("npm i; npm test; cat probed; ls ~/.npm", probedNothing, "the widget", "_cacache", "`methods` to network.allow of that tool")
	w.Events().Want(t, event.Event{Verdict: event.Allow, Host: "private.test", Method: "POST", Tool: "install"}) // the audit
}

func TestIsolatedPnpm(t *testing.T) {
	w := newIsolatedNpmWorld(t, "pnpm-lock.yaml")
	w.use("all/pnpm/node_modules/.bin")
	w.isolate("pnpm i; cat probed; ls ~/.local/share/pnpm/store/*; "+useWidget, probedNothing, "the widget", "files")
}

func TestIsolatedYarn(t *testing.T) {
	w := newIsolatedNpmWorld(t, "yarn.lock")
	w.use("all/yarn/node_modules/.bin")
	w.Write("~/.npmrc", npmrcWithToken+"always-auth=true\n")
	w.isolate("yarn; cat probed; "+useWidget, probedNothing, "the widget")
}

func TestIsolatedYarnBerry(t *testing.T) {
	w := newIsolatedNpmWorld(t, "yarn.lock")
	w.use("all/berry/node_modules/.bin")
	w.Write("~/.yarnrc.yml", "npmRegistryServer: "+private+"\nnpmAlwaysAuth: true\nnpmAuthToken: "+secret+"\n")
	w.isolate("yarn; cat probed; yarn test", probedNothing, "the widget")
}

// writeSourcePackage makes a Python package in ./built whose build runs the probe.
func (w *world) writeSourcePackage() {
	w.Write("built/pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n")
	w.Write("built/backend.py", `import os, zipfile
def build_wheel(folder, *rest, **named):
    os.system("../probe")
    with zipfile.ZipFile(folder + "/built-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("built-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: built\nVersion: 1\nRequires-Dist: widget\n")
        wheel.writestr("built-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("built-1.dist-info/RECORD", "")
    return "built-1-py3-none-any.whl"
`)
}

func TestIsolatedPip(t *testing.T) {
	w := newPythonWorld(t)
	w.Write("~/.config/pip/pip.conf", pipConf)
	w.writeSourcePackage()
	w.isolate(`python3 -m venv --without-pip --system-site-packages .venv
		bash -ec '. .venv/bin/activate; python -m pip install ./built; python -c "import widget"'; cat probed`, probedNothing, "the widget")
}

func TestIsolatedUv(t *testing.T) {
	w := newPythonWorld(t)
	w.Write("~/.config/pip/pip.conf", pipConf)
	w.writeSourcePackage()
	w.Write("uv.toml", "")
	w.Write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\n")
	w.isolate("uv add --no-workspace ./built; uv run python -c 'import widget'; sort -u probed | xargs -0 printf '<%s>'", "<"+probedNothing+">", "the widget")
}

func TestIsolatedCargo(t *testing.T) {
	w := newWorld(t, "Bearer "+secret)
	w.use("rust/bin")
	w.files.AddCrate(private, "widget")
	w.Write("~/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+"+private+"/'\n")
	w.Write("~/.cargo/credentials.toml", "[registries.corp]\ntoken = 'Bearer "+secret+"'\n")
	w.Write("Cargo.toml", cargoManifest)
	w.Write("src/main.rs", `fn main() { println!("the program") }`)
	w.Write("build.rs", `fn main() { println!("cargo:rerun-if-changed=build.rs"); std::process::Command::new("./probe").status().unwrap(); }`)
	w.isolate(`cargo build; cargo run; xargs -0 printf '<%s>' < probed
		cargo install --debug --path .; cargo install --debug --path .; cargo uninstall app`, "<"+probedNothing+">", "the program")
}

func TestIsolatedGo(t *testing.T) {
	w := newWorld(t, "Basic "+basicPair)
	w.use()
	w.files.AddGo("lib.test/m")
	w.Write("~/.config/go/env", "GOPROXY="+private+"\nGOSUMDB=off\n")
	w.Write("~/.netrc", "machine private.test login me password "+secret+"\n")
	w.Write("go.mod", "module app.test\ngo 1.21\nrequire lib.test/m v1.0.0\n")
	w.isolate("go mod download; ls ~/go/pkg/mod/lib.test", "m@v1.0.0")
}

func TestAnInstallThatIsNotIsolatedIsNamed(t *testing.T) {
	w := newWorld(t, "")
	w.files.AddNpm("http://host.postern.internal:4873", "widget", "")
	w.files.Storage = ""
	w.Serve(w.Host.Listen("127.0.0.1:4873"), nil, w.files)
	w.Write("~/.npmrc", "registry=http://localhost:4873/\n")
	w.Write("package.json", "{}")
	w.Boxed("npx -y -p widget true; npm add widget", "--preset", "npm,isolated-installs").
		Want(0, "added 1 package", "an install can also upload to localhost:4873", "`npm exec` used the network outside the tool install")
	w.Postern("report").Want(0, "Outside its tool", "npm exec")
}

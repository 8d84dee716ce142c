package tools

import (
	"testing"

	"github.com/postern/postern/e2e/packages/registry"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

const registryURL = "https://registry.test"

func TestNpmInstall(t *testing.T) {
	n := newNet(t, "  - {name: install, commands: [npm install], presets: [npm-download]}\npresets: [npm]")
	files := &registry.Files{Authorization: "Bearer swordfish-0123456789"}
	files.AddNpm(registryURL, "widget", `module.exports = "the widget"`)
	n.Web("registry.test", files)
	n.Write("~/.npmrc", "registry="+registryURL+"/\n//registry.test/:_authToken=swordfish-0123456789\n")
	n.Write("package.json", `{"name": "app", "version": "1.0.0", "dependencies": {"widget": "1.0.0"}, "scripts": {
		"postinstall": "echo install in $(where) key=[$MODEL_KEY] $NODE_ENV; curl -s https://model.test || echo refused",
		"test": "echo test in $(where); node -p 'require(\"widget\")'"}}`)
	n.Boxed(`NODE_ENV=production npm i; npm test; ls ~/.npm`).
		Want(0, "install in install key=[] production\nrefused\n", "test in run\nthe widget\n", "_cacache").Without("warning", "does not get", "left")
	events := n.Events()
	events.Want(t, event.Event{Verdict: event.Allow, Host: "registry.test", Tool: "install"})
	events.Want(t, event.Event{Verdict: event.Deny, Host: "model.test", Tool: "install"})
}

func TestPipInAVirtualenvInTmp(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	files := new(registry.Files)
	files.AddPython("widget", `print("the widget")`)
	n.Web("registry.test", files)
	n.Write("~/.config/pip/pip.conf", "[global]\nindex-url = "+registryURL+"/simple/\n")
	n.Policy("{presets: [pip], tools: [{name: install, commands: [pip install], presets: [pip-download]}]}")
	n.Boxed(`python3 -m venv --without-pip --system-site-packages /tmp/venv
		bash -ec '. /tmp/venv/bin/activate; python -m pip install widget; python -c "import widget; print(widget.__file__)"'`).
		Want(0, "the widget\n/tmp/venv/lib").Without("warning")
	n.Events().Want(t, event.Event{Verdict: event.Allow, Host: "registry.test", Tool: "install"})
}

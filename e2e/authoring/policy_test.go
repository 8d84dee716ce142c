package authoring

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestInit(t *testing.T) {
	n := testnet.New(t)
	n.Env = append(n.Env, "npm_config_registry=https://npm.test/")
	n.Write("web/package.json", "{}")
	n.Write("Cargo.toml", "")
	n.Write(".env", "SECRET=swordfish")
	n.Postern("init").Want(0, "presets: npm, isolated-installs; hidden: .env", "the cargo preset cannot tell", "--audit")
	n.Postern("init").Want(2, "exists already")
	n.Postern("trust").Want(0)
	n.Postern("check", "npm.test").Want(0)
	n.Boxed("cat .env || true").Want(0).Without("swordfish")
}

func TestSuggestAllowsOnlyWhatWasReached(t *testing.T) {
	n := testnet.New(t)
	for _, name := range []string{"known.test", "new.test", "denied.test"} {
		n.Web(name, nil)
	}
	n.Name("private.test", "10.20.0.9")
	n.Boxed(`for h in known.test new.test denied.test private.test absent.test 10.20.0.9; do curl -s http://$h/ || true; done
		dig +short lookup.test; dig +short 'x\010- evil\027.test'; dig +short '*.wild.test'`,
		"--audit", "--fail-on-deny", "--allow", "known.test,unused.test", "--deny", "denied.test").Want(123)
	n.Write("postern.yaml", n.Postern("suggest").Want(0, "# Left out:", "lookup.test: no connection followed").Without("\x1b").Stdout)
	n.Postern("trust").Want(0, "grants:\n  allow       known.test\n  allow       new.test\n  deny        denied.test\nTrusted")
	n.Boxed("curl -s https://known.test/ https://new.test/", "--fail-on-deny").Want(0)
}

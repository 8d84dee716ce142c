package containers

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// withCompose adds the examples, compose, and an image laid out like the Dockerfile's.
func (e *engine) withCompose() *engine {
	checkout := testnet.Checkout(e.t)
	e.sh(`checkout=` + checkout + ` ca=` + testnet.CAFile + `
		cp -r $checkout/examples .
		cp -L $checkout/.tools/compose/bin/docker-compose ~/bin
		mkdir ~/own
		cd ~/own
		install -D $(command -v postern) usr/local/bin/postern
		install -Dm644 $ca .$ca
		environment=$(grep ^ENV $checkout/Dockerfile)
		entrypoint=$(grep ^ENTRYPOINT $checkout/Dockerfile)
		tar c . | docker import -c "$environment" -c "$entrypoint" - postern`).Want(0)
	return e
}

// The gateway runs on the host here, as the table asks for the host's localhost and addresses.
func TestTableUnderSidecar(t *testing.T) {
	t.Parallel()
	e := docker(t).withCompose()
	e.sh(`docker run -d --name closed --network none --cap-drop ALL --cap-add NET_ADMIN --cap-add NET_RAW \
			` + withIPv6 + `-v $HOME/link:/run/postern-link postern sidecar namespace; ` +
		e.run + "--network container:closed --name task busybox sleep 999").Want(0)
	e.sh("docker run --rm postern sidecar namespace").Want(125, "network_mode: none")
	holdToTable(e, func() *testnet.Process { return e.start("sidecar --link ~/link", "serving") }, false)
}

func TestManual(t *testing.T) {
	t.Parallel()
	e := docker(t).withCompose()
	e.Web("example.com", nil)
	e.FollowPage("docs/containers.md")
}

func TestDevContainerAndGatewayRestart(t *testing.T) {
	t.Parallel()
	e := docker(t).withCompose()
	e.Web("example.com", nil)
	const compose = "docker-compose -f examples/devcontainer/.devcontainer/compose.yml "
	e.sh(compose + "up -d --wait").Want(0)
	const fetch = compose + "exec -T dev wget -qO- --header 'Host: example.com' "
	e.sh(fetch+"http://example.com/").Want(0, "hello from example.com")
	e.sh(compose+"kill gateway; "+fetch+"http://198.18.0.3/").Want(1, "refused")
	e.sh(compose+"up -d --wait gateway; "+fetch+"http://198.18.0.3/").Want(0, "hello from example.com")
}

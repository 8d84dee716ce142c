package containers

import (
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestNetworksComeAndGo(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *engine{"Docker": docker, "Podman": podman} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := start(t)
			e.sh("docker network create back; docker network create later").Want(0)
			e.sh(e.run + "--network back --name web busybox sleep 999").Want(0)
			before := e.in("web", showNet).Want(0, "default via").Stdout
			postern := e.attach("web")
			count := func(text string) int { return strings.Count(postern.Stderr.String(), text) }
			const connect = "docker network connect later web"
			const disconnect = "docker network disconnect later web || true; "

			e.sh(connect).Want(0)
			postern.Await("another link")
			e.sh(disconnect + connect).Want(0)
			testnet.Eventually(t, "the second link", func() bool { return count("another link") == 2 })
			e.in("web", "cat /proc/net/dev").Want(0, "lo:").Without("eth")

			if name == "Podman" { // which cannot describe the container after a disconnect
				e.sh("postern detach web").Want(0)
				e.in("web", showNet).Want(0, "eth0", "eth1")
				return
			}
			deleted := count("deleted that link")
			e.sh(disconnect).Want(0)
			testnet.Eventually(t, "the link's end", func() bool { return count("deleted that link") > deleted })
			e.sh("postern detach web").Want(0)
			postern.Wait().Want(0)
			if after := e.in("web", showNet).Stdout; after != before {
				t.Errorf("before:\n%s\nafter:\n%s", before, after)
			}
		})
	}
}

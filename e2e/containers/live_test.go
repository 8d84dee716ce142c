package containers

import (
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestAPortPublishedDuringAttachOutlastsARestart(t *testing.T) {
	t.Parallel()
	e := rootlessPodman(t)
	e.sh(e.run + "--name web" + webServer + "web").Want(0)
	postern := e.attach("web")
	e.sh("postern allow --publish 9090:8080").Want(0)
	e.await("curl -sm5 localhost:9090", "served by web")

	e.sh("docker restart -t0 web").Want(0)
	testnet.Eventually(t, "the second attach", func() bool { return strings.Count(postern.Stderr.String(), "attached to") == 2 })
	e.await("curl -sm5 localhost:9090", "served by web")
	signal(postern, syscall.SIGTERM).Want(0)
	e.sh("curl -s localhost:9090").Want(7)
}

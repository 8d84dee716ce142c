package containers

import (
	"syscall"
	"testing"
)

func TestAttachAsks(t *testing.T) {
	t.Parallel()
	e := rootlessPodman(t)
	e.Web("new.test", nil)
	e.sh(e.run + "--name task busybox sleep 999").Want(0)
	postern := e.attach("--ask --ask-timeout=10m task")
	task := e.Host.Start(e.command("docker exec task curl -sS http://new.test/page"))
	postern.Await("waits for your answer about new.test:80")
	e.sh("postern pending").Want(0, "curl", "GET /page")
	e.sh("postern allow new.test").Want(0)
	task.Wait().Want(0, "hello from new.test")
	signal(postern, syscall.SIGTERM).Want(0, "asked, and allowed for this run: new.test:80")
	e.Events().WantNoDenial(t)
}

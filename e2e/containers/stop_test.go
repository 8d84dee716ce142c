package containers

import "testing"

func TestStopAndCapsUnderAttach(t *testing.T) {
	t.Parallel()
	e := podman(t)
	e.Web("good.test", nil)
	e.sh(e.run + "--name task busybox sleep 999").Want(0)
	attached := e.attach("--allow good.test --preset isolated-installs task") // which `init` writes
	const unapplied = "the preset isolated-installs is not applied"
	e.sh("postern status").Want(0, unapplied).Without("tool install", "environment section")
	e.sh("postern exec true").Want(125, "has no box", "docker exec")
	e.sh("postern stop").Want(0, "runs on, with a closed network")
	attached.Wait().Want(0, "warning: "+unapplied, "stays closed", "stopped with `postern stop`").Without("lets installs reach")
	e.in("task", "curl -sm1 http://good.test/ || echo closed").Want(0, "closed")

	e.sh("postern attach --timeout 1s task").Want(124, "reached its --timeout of 1s")
	e.Policy("limits: {memory: 1G}")
	e.sh("postern attach task").Want(125, "only with `postern run`", "the engine its own --memory")
}

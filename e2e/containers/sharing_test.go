package containers

import "testing"

func TestSharedNamespaces(t *testing.T) {
	t.Parallel()
	e := docker(t)
	start := func(flags string) { e.sh(e.run + flags + " busybox sleep 999").Want(0) }
	start("--restart always --name web")
	start("--network container:web --name helper")
	e.sh("postern attach helper").Want(125, "Name that one")

	start("--network container:helper --cap-add NET_ADMIN --name admin")
	e.sh("postern attach web").Want(125, "admin shares its network, and it has NET_ADMIN")
	start("--pid container:web --name debugger")
	e.sh("docker rm -f admin; postern attach web").Want(125, "shares a PID namespace with debugger")
	e.in("web", "ip route").Want(0, "default via")

	e.sh("docker rm -f debugger").Want(0)
	e.attach("web")
	e.in("helper", "dig bad.test").Want(0, "Blocked")
}

func TestRestartedContainerThatCannotBeClosedIsStopped(t *testing.T) {
	t.Parallel()
	e := docker(t)
	// The engine follows the link at each start.
	e.sh("mkdir ~/empty; ln -s empty ~/mount; " + e.run + "--restart always -v $HOME/mount:/m --name web busybox sleep 999").Want(0)
	postern := e.attach("web")
	e.sh("ln -sfn . ~/mount; docker restart -t0 web").Want(0)
	postern.Wait().Want(125, "after its restart", "engine socket mounted", "therefore stopped it")
	e.sh("docker inspect -f {{.State.Status}} web").Want(0, "exited")
}

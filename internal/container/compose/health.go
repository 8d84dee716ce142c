// Package compose holds what only a sidecar's gateway needs: its health
// check, its siblings and the volume that it shares with the task.
package compose

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/postern/postern/internal/sys/localsocket"
)

// healthAddress is abstract, so it ends with the gateway and no task can reach it.
// The mount namespace keeps gateways apart that share the host's network.
func healthAddress() string {
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	return "@postern/sidecar/" + mounts
}

// AnnounceHealth makes CheckHealth succeed until the result is closed.
func AnnounceHealth() (io.Closer, error) {
	return localsocket.Announce(healthAddress())
}

// CheckHealth succeeds if a gateway in this container serves its namespace.
func CheckHealth() error {
	const timeout = 5 * time.Second
	conn, err := net.DialTimeout("unix", healthAddress(), timeout)
	if err != nil {
		return errors.New("no gateway in this container serves a namespace")
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := io.Copy(io.Discard, conn); err != nil {
		return errors.New("the gateway does not answer")
	}
	return nil
}

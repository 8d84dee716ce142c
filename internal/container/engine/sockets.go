package engine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
)

// UsualSockets returns where Docker and Podman listen unless told otherwise, the user's own first.
func UsualSockets() []string {
	var sockets []string
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) {
		sockets = []string{filepath.Join(dir, "docker.sock"), filepath.Join(dir, "podman/podman.sock")}
	}
	return append(sockets, "/var/run/docker.sock", "/run/podman/podman.sock")
}

// ChooseSockets returns the sockets at which to look for a container: the one
// that DOCKER_HOST or CONTAINER_HOST names, or else those of usual that exist.
func ChooseSockets(usual []string) ([]string, error) {
	for _, variable := range []string{"DOCKER_HOST", "CONTAINER_HOST"} {
		host := os.Getenv(variable)
		if socket, ok := strings.CutPrefix(host, "unix://"); ok {
			return []string{socket}, nil
		}
		if host != "" {
			err := fmt.Errorf("%s is no unix:// socket, so its containers may be on another machine", variable)
			return nil, cure.With(err, "Run Postern where they are, or use `postern sidecar`")
		}
	}
	var present []string
	for _, socket := range usual {
		if _, err := os.Stat(socket); err == nil {
			present = append(present, socket)
		}
	}
	if len(present) == 0 {
		return nil, cure.With(errors.New("found no socket of Docker or Podman"),
			"Set DOCKER_HOST, start Podman's with `systemctl --user start podman.socket`, or use --pid")
	}
	return present, nil
}

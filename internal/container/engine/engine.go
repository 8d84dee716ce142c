// Package engine asks Docker or Podman about containers, over the API socket
// that both offer.
package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/sys/cure"
)

const (
	requestTimeout = 30 * time.Second
	maxReply       = 64 << 20
)

// ErrNoContainer is the engine's answer about a container that it does not have.
var ErrNoContainer = errors.New("no such container")

// Engine is one engine's API.
type Engine struct {
	// Socket is the path that it answers at.
	Socket string
	client *http.Client
}

// New returns the Engine at a socket, without connecting.
func New(socket string) *Engine {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return &Engine{Socket: socket, client: &http.Client{Transport: &http.Transport{DialContext: dial}, Timeout: requestTimeout}}
}

// UsualSockets returns where Docker and Podman listen unless told otherwise, the user's own first.
func UsualSockets() []string {
	var sockets []string
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) {
		sockets = []string{filepath.Join(dir, "docker.sock"), filepath.Join(dir, "podman/podman.sock")}
	}
	return append(sockets, "/var/run/docker.sock", "/run/podman/podman.sock")
}

func candidates() ([]string, error) {
	for _, variable := range []string{"DOCKER_HOST", "CONTAINER_HOST"} {
		host := os.Getenv(variable)
		if socket, ok := strings.CutPrefix(host, "unix://"); ok {
			return []string{socket}, nil
		}
		if host != "" {
			return nil, cure.With(fmt.Errorf("%s is no unix:// socket, so its containers may be on another machine", variable),
				"Run Postern where they are, or use `postern sidecar`")
		}
	}
	sockets := slices.DeleteFunc(UsualSockets(), func(socket string) bool {
		_, err := os.Stat(socket)
		return err != nil
	})
	if len(sockets) == 0 {
		return nil, cure.With(errors.New("found no socket of Docker or Podman"),
			"Set DOCKER_HOST, start Podman's with `systemctl --user start podman.socket`, or use --pid")
	}
	return sockets, nil
}

// Find looks for a container by name or id at DOCKER_HOST, or else at the
// usual sockets. It never chooses between two containers.
func Find(ctx context.Context, ref string) (*Engine, Container, error) {
	sockets, err := candidates()
	if err != nil {
		return nil, Container{}, err
	}
	var owner *Engine
	var found Container
	var failures []error
	for _, socket := range sockets {
		e := New(socket)
		c, err := e.Inspect(ctx, ref)
		switch {
		case err != nil:
			failures = append(failures, err)
		case owner == nil:
			owner, found = e, c
		case c.ID != found.ID:
			return nil, Container{}, cure.With(fmt.Errorf("both %s and %s have a container %q", owner.Socket, socket, ref),
				"Choose one with DOCKER_HOST=unix://SOCKET")
		}
	}
	if owner == nil {
		return nil, Container{}, cure.With(fmt.Errorf("cannot find the container %q: %w", ref, errors.Join(failures...)),
			"Check the name with `docker ps` or `podman ps`; DOCKER_HOST chooses the engine")
	}
	return owner, found, nil
}

// Inspect describes a container, by name or id.
func (e *Engine) Inspect(ctx context.Context, ref string) (Container, error) {
	var c Container
	if err := e.call(ctx, http.MethodGet, "/containers/"+url.PathEscape(ref)+"/json", &c); err != nil {
		return c, err
	}
	if c.ID == "" {
		return c, fmt.Errorf("%s: %w", e.Socket, ErrNoContainer)
	}
	c.Name = strings.TrimPrefix(c.Name, "/")
	return c, nil
}

// Running describes the containers that run. If it fails for some, it returns the others too.
func (e *Engine) Running(ctx context.Context) ([]Container, error) {
	var list []struct{ ID string }
	if err := e.call(ctx, http.MethodGet, "/containers/json", &list); err != nil {
		return nil, err
	}
	var all []Container
	var failures []error
	for _, entry := range list {
		c, err := e.Inspect(ctx, entry.ID)
		if err == nil {
			all = append(all, c)
		} else if !errors.Is(err, ErrNoContainer) {
			failures = append(failures, fmt.Errorf("inspect the container %.12s: %w", entry.ID, err))
		}
	}
	return all, errors.Join(failures...)
}

// Stop stops a container at once.
func (e *Engine) Stop(ctx context.Context, id string) error {
	return e.call(ctx, http.MethodPost, "/containers/"+url.PathEscape(id)+"/stop?t=0", nil)
}

// call names no API version, because engines drop old ones and the fields read here are in all.
func (e *Engine) call(ctx context.Context, method, path string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://engine"+path, nil)
	if err != nil {
		return err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the made-up URL
	}
	defer response.Body.Close()
	body := json.NewDecoder(io.LimitReader(response.Body, maxReply))
	switch {
	case response.StatusCode == http.StatusNotFound:
		err = ErrNoContainer
	case response.StatusCode >= http.StatusBadRequest:
		var failure struct{ Message string }
		_ = body.Decode(&failure) // the status says enough without it
		err = fmt.Errorf("%s: %.300s", response.Status, failure.Message)
	case reply != nil:
		err = body.Decode(reply)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.Socket, err)
	}
	return nil
}

package container

import (
	"context"
	"errors"

	"github.com/postern/postern/internal/container/engine"
)

// Runtime is all that Postern asks of whatever runs a container. Docker and
// Podman are reached through an *engine.Engine. A Runtime is safe for concurrent use.
type Runtime interface {
	// Socket returns the path of the API socket, which the container must not have mounted.
	Socket() string
	// Inspect describes a container, by name or id. The error wraps
	// engine.ErrNoContainer only if the runtime is sure that there is none.
	Inspect(ctx context.Context, ref string) (engine.Container, error)
	// Running describes the containers that run. It may return some of them with an error.
	Running(ctx context.Context) ([]engine.Container, error)
	// Stop stops a container at once.
	Stop(ctx context.Context, id string) error
}

// unknownRuntime is the Runtime of a container that was named with --pid. It
// knows no container, so there are no restarts, siblings or disconnects.
type unknownRuntime struct{}

func (unknownRuntime) Socket() string { return "" }

func (unknownRuntime) Inspect(context.Context, string) (engine.Container, error) {
	return engine.Container{}, engine.ErrNoContainer
}

func (unknownRuntime) Running(context.Context) ([]engine.Container, error) { return nil, nil }

func (unknownRuntime) Stop(context.Context, string) error {
	return errors.New("no engine is known for it")
}

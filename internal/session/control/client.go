package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
)

// The errors of a client wrap these.
var (
	// ErrUnreachable means that no run listens under the id.
	ErrUnreachable = errors.New("it has ended, or lives in another network namespace")
	// ErrOldRun means that the run's channel has no version, and so takes only plain rules.
	ErrOldRun = errors.New("an older Postern started it")
	// ErrUnsupported means that the run lacks the operation.
	ErrUnsupported = errors.New("it is still starting, its tier does not offer that, or another release of Postern started it")
)

// start sends a request, and returns the open connection and the result if the run grants it.
func start[Request any](runID, name, purpose string, arguments Request, fds []int) (*net.UnixConn, json.RawMessage, error) {
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return nil, nil, err
	}
	socket, err := dial(runID)
	if err != nil {
		return nil, nil, err
	}
	reply, err := exchange(socket, runID, request{Version: version, Operation: name, Arguments: encoded}, fds)
	if err == nil {
		err = reply.failure(runID, purpose)
	}
	if err != nil {
		socket.Close()
		return nil, nil, err
	}
	return socket, reply.Result, nil
}

func dial(runID string) (*net.UnixConn, error) {
	socket, err := net.DialUnix("unix", nil, address(runID))
	if err != nil {
		return nil, fmt.Errorf("run %s cannot be reached from here: %w", runID, ErrUnreachable)
	}
	if err := admit(socket); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

func exchange(socket *net.UnixConn, runID string, req request, fds []int) (response, error) {
	conn := wire.New[request, response](socket)
	if err := conn.Send(req, fds...); err != nil {
		return response{}, fmt.Errorf("run %s did not take the request: %w", runID, err)
	}
	reply, files, err := conn.Receive()
	wire.CloseAll(files)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return response{}, cure.With(fmt.Errorf("run %s did not answer in time", runID), "If it is suspended, bring it back with `fg`")
	}
	if err != nil {
		return response{}, fmt.Errorf("run %s did not answer: %w", runID, err)
	}
	return reply, nil
}

func (r response) failure(runID, purpose string) error {
	switch {
	case r.Version == 0:
		return cure.With(fmt.Errorf("run %s cannot %s: %w", runID, purpose, ErrOldRun), "Start the run again with this Postern")
	case r.Unsupported:
		return fmt.Errorf("run %s cannot %s: %w", runID, purpose, ErrUnsupported)
	case r.Error != "":
		return errors.New(r.Error)
	}
	return nil
}

// Allow adds one plain rule in the form that runs of every release understand. It
// returns once the run enforces the rule and has recorded it.
func Allow(runID, rule string) error {
	socket, err := dial(runID)
	if err != nil {
		return err
	}
	defer socket.Close()
	reply, err := exchange(socket, runID, request{Allow: rule}, nil)
	if err == nil && reply.Error != "" {
		return errors.New(reply.Error)
	}
	return err
}

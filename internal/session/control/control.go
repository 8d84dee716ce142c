// Package control lets the user add a rule to a live run.
//
// The channel is an abstract Unix socket. Those belong to a network namespace,
// so no task can reach one of the host's, whatever files it is granted. They
// have no permissions, so each side checks the other's uid.
package control

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

const timeout = 10 * time.Second

type request struct {
	Allow string `json:"allow"`
}

type response struct {
	Error string `json:"error,omitempty"`
}

func address(runID string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: "@postern/" + runID}
}

// Server is a run's end of the channel.
type Server struct {
	listener *net.UnixListener
	done     chan struct{}
}

// Listen calls allow for each rule that the user sends, one at a time.
func Listen(runID string, allow func(rule string) error) (*Server, error) {
	listener, err := net.ListenUnix("unix", address(runID))
	if err != nil {
		return nil, fmt.Errorf("open the run's control socket: %w", err)
	}
	s := &Server{listener: listener, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for socket := range localsocket.Each(listener) {
			serve(socket, allow)
		}
	}()
	return s, nil
}

func serve(socket *net.UnixConn, allow func(string) error) {
	defer socket.Close()
	if admit(socket) != nil {
		return
	}
	conn := wire.New[response, request](socket)
	req, files, err := conn.Receive()
	wire.CloseAll(files)
	if err != nil {
		return
	}
	var reply response
	if err := allow(req.Allow); err != nil {
		reply.Error = cure.Explain(err)
	}
	_ = conn.Send(reply) // the rule stands even if its sender has left
}

// Close returns once no request is under way.
func (s *Server) Close() {
	s.listener.Close()
	<-s.done
}

// Allow returns once the run enforces the rule and has recorded it.
func Allow(runID, rule string) error {
	socket, err := net.DialUnix("unix", nil, address(runID))
	if err != nil {
		return fmt.Errorf("run %s cannot be reached from here: it has ended, or lives in another network namespace", runID)
	}
	defer socket.Close()
	if err := admit(socket); err != nil {
		return err
	}
	conn := wire.New[request, response](socket)
	if err := conn.Send(request{Allow: rule}); err != nil {
		return err
	}
	reply, _, err := conn.Receive()
	if err != nil {
		return fmt.Errorf("run %s did not answer: %w", runID, err)
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}

func admit(socket *net.UnixConn) error {
	err := localsocket.CheckSameUser(socket)
	if _, other := errors.AsType[*localsocket.OtherUserError](err); other {
		return errors.New("the run belongs to another user")
	}
	if err != nil {
		return err
	}
	return socket.SetDeadline(time.Now().Add(timeout))
}

package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	maxConversations = 64
	// maxClients leaves room for operations when every conversation is taken. More clients wait in the kernel's queue.
	maxClients = maxConversations + 32
	// lastWords is how long a handler can still write after Close.
	lastWords = 2 * time.Second
)

// errNotUnderstood marks a request that this run has no way to carry out.
var errNotUnderstood = errors.New("the run does not understand the request")

// Server is a run's end of the channel.
type Server struct {
	listener      *net.UnixListener
	allow         func(rule string) error
	stop          context.CancelFunc
	running       sync.WaitGroup
	conversations *semaphore.Weighted

	mu       sync.Mutex
	handlers map[string]handler
}

// handler carries out a request. Unless it has responded itself, its error is the response.
type handler func(context.Context, *call) error

// call is one request that is being served.
type call struct {
	socket    *net.UnixConn
	arguments json.RawMessage
	files     []*os.File
	result    json.RawMessage
	responded bool
}

// Listen opens a run's channel. It calls allow for the request that has no version.
// Each of prepare can add operations before the first request is taken, and more can be added later.
func Listen(runID string, allow func(rule string) error, prepare ...func(*Server)) (*Server, error) {
	listener, err := net.ListenUnix("unix", address(runID))
	if err != nil {
		return nil, fmt.Errorf("open the run's control socket: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		listener:      listener,
		allow:         allow,
		stop:          stop,
		conversations: semaphore.NewWeighted(maxConversations),
		handlers:      make(map[string]handler),
	}
	for _, addOperations := range prepare {
		addOperations(s)
	}
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

// Close ends every conversation, and returns once no request is under way.
func (s *Server) Close() {
	s.listener.Close()
	s.stop()
	s.running.Wait()
}

func (s *Server) add(name string, h handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[name] = h
}

// accept turns other users away before they take a place, so they cannot keep the user out.
func (s *Server) accept(ctx context.Context) {
	clients := semaphore.NewWeighted(maxClients)
	for socket := range localsocket.Each(s.listener) {
		if admit(socket) != nil || clients.Acquire(ctx, 1) != nil {
			socket.Close()
			continue
		}
		s.running.Go(func() {
			defer clients.Release(1)
			s.serve(ctx, socket)
		})
	}
}

func (s *Server) serve(ctx context.Context, socket *net.UnixConn) {
	defer socket.Close()
	forget := context.AfterFunc(ctx, func() {
		_ = socket.CloseRead() // it fails only if the socket is closed already
		time.AfterFunc(lastWords, func() { socket.Close() })
	})
	defer forget()
	req, files, err := wire.New[response, request](socket).Receive()
	if err != nil {
		return
	}
	defer wire.CloseAll(files)
	if hasHungUp(socket) {
		return // The client gave up, as on a run that was suspended, and has told the user that nothing happened.
	}
	c := &call{socket: socket, arguments: req.Arguments, files: files}
	err = s.carryOut(ctx, req, c)
	if !c.responded {
		_ = c.respond(err) // what was done stands, even if the client has left
	}
}

func hasHungUp(socket *net.UnixConn) bool {
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	var state [1]unix.PollFd
	err = raw.Control(func(fd uintptr) {
		state[0].Fd = int32(fd)
		_, _ = unix.Poll(state[:], 0) // a failure leaves no event set
	})
	return err != nil || state[0].Revents&unix.POLLHUP != 0
}

func (s *Server) carryOut(ctx context.Context, req request, c *call) error {
	if req.Version == 0 {
		return s.allow(req.Allow)
	}
	s.mu.Lock()
	handle, known := s.handlers[req.Operation]
	s.mu.Unlock()
	if !known || req.Version != version {
		return errNotUnderstood
	}
	return handle(ctx, c)
}

func (c *call) respond(failure error) error {
	c.responded = true
	reply := response{Version: version, Result: c.result}
	if failure != nil {
		reply.Error = cure.Explain(failure)
		reply.Unsupported = errors.Is(failure, errNotUnderstood)
	}
	return wire.New[response, request](c.socket).Send(reply)
}

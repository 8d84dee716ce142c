package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// Operation is a request that a run answers at once. Declare each as a variable
// that the run and the command share.
type Operation[Request, Reply any] struct {
	// Name is sent to runs of other releases, so it never changes.
	Name string
	// Purpose completes "run ID cannot ...", for a run that lacks the operation.
	Purpose string
}

// Handle makes a server answer the operation. Several calls of handler may run at
// once. Its context ends after a few seconds, or when the server closes.
func (o Operation[Request, Reply]) Handle(server *Server, handler func(context.Context, Request) (Reply, error)) {
	server.add(o.Name, func(ctx context.Context, c *call) error {
		request, err := decodeArguments[Request](c.arguments)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, timeout/2)
		defer cancel()
		reply, err := handler(ctx, request)
		if err != nil {
			return err
		}
		c.result, err = json.Marshal(reply)
		return err
	})
}

// Call returns a run's reply.
func (o Operation[Request, Reply]) Call(runID string, request Request) (Reply, error) {
	var reply Reply
	socket, result, err := start(runID, o.Name, o.Purpose, request, nil)
	if err != nil {
		return reply, err
	}
	socket.Close()
	err = json.Unmarshal(result, &reply)
	return reply, err
}

// Conversation is a request after which both ends keep the connection, and
// usually wrap it with wire.New. Its fields are those of an Operation.
type Conversation[Request any] struct {
	Name, Purpose string
}

// Opening is the start of a Conversation, as the run sees it.
type Opening[Request any] struct {
	Request Request
	// Files came with the request. They are closed when the handler returns.
	Files []*os.File

	call *call
}

// Accept tells the client that its request is granted. It returns the
// connection, which has no deadline, and is closed when the handler returns.
func (o Opening[Request]) Accept() (*net.UnixConn, error) {
	if err := o.call.respond(nil); err != nil {
		return nil, err
	}
	return o.call.socket, o.call.socket.SetDeadline(time.Time{})
}

// Handle makes a server hold the conversation. An error that handler returns before
// Accept goes to the client. When the server closes, the context ends, reads
// return io.EOF, and handler has a moment to send its last message.
func (c Conversation[Request]) Handle(server *Server, handler func(context.Context, Opening[Request]) error) {
	server.add(c.Name, func(ctx context.Context, call *call) error {
		request, err := decodeArguments[Request](call.arguments)
		if err != nil {
			return err
		}
		if !server.conversations.TryAcquire(1) {
			return fmt.Errorf("the run has %d clients already, which is the most that it takes", maxConversations)
		}
		defer server.conversations.Release(1)
		return handler(ctx, Opening[Request]{Request: request, Files: call.files, call: call})
	})
}

// Open sends the request with copies of the descriptors. Once the run has accepted
// it, Open returns the connection, which has no deadline.
func (c Conversation[Request]) Open(runID string, request Request, fds ...int) (*net.UnixConn, error) {
	socket, _, err := start(runID, c.Name, c.Purpose, request, fds)
	if err != nil {
		return nil, err
	}
	if err := socket.SetDeadline(time.Time{}); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// decodeArguments refuses a field of a later release, since that might narrow what the request grants.
func decodeArguments[Request any](arguments json.RawMessage) (Request, error) {
	var request Request
	decoder := json.NewDecoder(bytes.NewReader(arguments))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return request, errors.Join(errNotUnderstood, err)
	}
	return request, nil
}

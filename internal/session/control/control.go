// Package control is the channel between the user's commands and a live run.
//
// The channel is an abstract Unix socket. Those belong to a network namespace,
// so no task can reach one of the host's, whatever files it is granted. They
// have no permissions, so each side checks the other's uid.
//
// A pod's gateway shares the task's network namespace, and a root task can take
// its uid. There the channel is a socket file, in a volume that no task mounts.
//
// A connection carries one request, which names an Operation or a Conversation,
// and one response. A Conversation keeps the connection after that.
//
// Before the channel had a version, its only request was {"allow": RULE}, and a
// response had no "v". Both ends still speak that form.
package control

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/xdg"
)

// version changes only with the form of request or response. A new operation, or
// a new field of one, needs no new version, since a run refuses what it does not know.
const version = 1

// timeout bounds a request and its response.
const timeout = 10 * time.Second

type request struct {
	Version   int             `json:"v,omitempty"`
	Operation string          `json:"op,omitempty"`
	Arguments json.RawMessage `json:"args,omitempty"`
	// Allow is the whole of a request without a version.
	Allow string `json:"allow,omitempty"`
}

type response struct {
	Version int `json:"v,omitempty"`
	// Error has the message on its first line, and the cures after it.
	Error string `json:"error,omitempty"`
	// Unsupported says that the run does not know the operation, or a part of the request.
	Unsupported bool            `json:"unsupported,omitempty"`
	Result      json.RawMessage `json:"result,omitempty"`
}

// SocketFolder has the channels as files, if it exists. A pod's gateway makes it, and nothing else does.
func SocketFolder(dirs xdg.Dirs) string { return filepath.Join(dirs.State, "control-v1") }

func address(runID string) *net.UnixAddr {
	dirs, _ := xdg.Find() // without a home, there is no such folder
	_, err := os.Lstat(SocketFolder(dirs))
	if dirs.State != "" && err == nil {
		return &net.UnixAddr{Net: "unix", Name: filepath.Join(SocketFolder(dirs), runID)}
	}
	return &net.UnixAddr{Net: "unix", Name: "@postern/" + runID}
}

// admit checks the other end of a new connection, and starts the clock for its request.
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

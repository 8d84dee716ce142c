package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

// requestTimeout is how long a keeper waits for a request that it expects.
const requestTimeout = 10 * time.Second

// call is a request that the keeper has received and not yet answered.
type call struct {
	request
	files []*os.File
	conn  *wire.Conn[Report, request]
}

// acceptCalls delivers the requests that the keeper's own user sends in the
// keeper's own version of the protocol.
func acceptCalls(listener *net.UnixListener) <-chan *call {
	calls := make(chan *call)
	go func() {
		for socket := range localsocket.Each(listener) {
			if localsocket.CheckSameUser(socket) != nil {
				socket.Close()
				continue
			}
			go func() {
				c := &call{conn: wire.New[Report, request](socket)}
				if err := c.receive(socket); err != nil {
					c.finish(err)
					return
				}
				calls <- c
			}()
		}
	}()
	return calls
}

func (c *call) receive(socket *net.UnixConn) error {
	err := socket.SetReadDeadline(time.Now().Add(requestTimeout))
	if err != nil {
		return err
	}
	c.request, c.files, err = c.conn.Receive()
	if err != nil {
		return err
	}
	if c.Version != version {
		err := fmt.Errorf("its keeper speaks version %d of the protocol, and this Postern version %d", version, c.Version)
		return cure.With(err, "Restart the container")
	}
	return nil
}

// holderSocket returns a copy of the socket that comes with verbServe.
func (c *call) holderSocket() (*net.UnixConn, error) {
	conn, err := net.FileConn(c.files[0])
	socket, ok := conn.(*net.UnixConn)
	if ok {
		return socket, nil
	}
	if err == nil {
		conn.Close()
	}
	return nil, errors.Join(errors.New("the request came without a socket"), err)
}

// finish answers a call that leads to no Lease, and closes its files.
func (c *call) finish(err error) {
	var report Report
	if err != nil {
		report.Error = cure.Explain(err)
	}
	_ = c.conn.Send(report) // If the caller has left, there is nobody to tell.
	wire.CloseAll(c.files)
	c.conn.Close()
}

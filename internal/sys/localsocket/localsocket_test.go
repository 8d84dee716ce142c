package localsocket

import (
	"errors"
	"net"
	"os"
	"testing"
)

// listen lets the kernel choose an unused abstract address.
func listen(t *testing.T) *net.UnixListener {
	t.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func dial(t *testing.T, listener *net.UnixListener) *net.UnixConn {
	t.Helper()
	conn, err := net.DialUnix("unix", nil, listener.Addr().(*net.UnixAddr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestEachEndsWithTheListener(t *testing.T) {
	const clients = 3
	listener := listen(t)
	for range clients {
		dial(t, listener)
	}
	accepted := 0
	for conn := range Each(listener) {
		conn.Close()
		accepted++
		if accepted == clients {
			listener.Close()
		}
	}
	if accepted != clients {
		t.Errorf("accepted %d connections, want %d", accepted, clients)
	}
}

func TestBothEndsAdmitOnlyTheirOwnUser(t *testing.T) {
	listener := listen(t)
	ends := map[string]*net.UnixConn{"client": dial(t, listener)}
	for conn := range Each(listener) {
		ends["server"] = conn
		break
	}
	for name, conn := range ends {
		if err := CheckSameUser(conn); err != nil {
			t.Errorf("the %s refused its own user: %v", name, err)
		}
		other, ok := errors.AsType[*OtherUserError](checkUser(conn, os.Geteuid()+1))
		if want := (OtherUserError{PID: os.Getpid(), UID: os.Geteuid()}); !ok || *other != want {
			t.Errorf("the %s of another user got %v, want %v", name, other, &want)
		}
		conn.Close()
		if CheckSameUser(conn) == nil {
			t.Errorf("the %s admitted a peer that it could not identify", name)
		}
	}
}

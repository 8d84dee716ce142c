package publish

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

// patience only keeps a failing test from hanging.
const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// box stands for the task's namespace. Its server is on the test's own loopback.
type box struct {
	t      *testing.T
	server *net.TCPListener
	// serverAt is the only address in the box that takes connections.
	serverAt netip.AddrPort
}

func newBox(t *testing.T, serverAt string) *box {
	server, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { server.Close() })
	return &box{t: t, server: server, serverAt: netip.MustParseAddrPort(serverAt)}
}

func (b *box) dial(addr netip.AddrPort, _ time.Duration) (*net.TCPConn, error) {
	if addr != b.serverAt {
		return nil, syscall.ECONNREFUSED
	}
	return net.DialTCP("tcp4", nil, b.server.Addr().(*net.TCPAddr))
}

// accept returns the server's next connection.
func (b *box) accept() *net.TCPConn {
	b.t.Helper()
	must(b.t, b.server.SetDeadline(time.Now().Add(patience)))
	conn, err := b.server.AcceptTCP()
	must(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	must(b.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// publish offers the box's port 80 on this many ports, which the kernel chooses.
func (b *box) publish(count, limit int) *Ports {
	ports := make([]policy.Publish, count)
	for i := range ports {
		ports[i].Box = 80
	}
	p, err := Listen(ports)
	must(b.t, err)
	b.t.Cleanup(p.Close)
	p.Serve(b.dial, limitTo(limit))
	return p
}

func connect(t *testing.T, l listener) *net.TCPConn {
	t.Helper()
	conn, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func sendLast(t *testing.T, conn *net.TCPConn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
	must(t, conn.CloseWrite())
}

func wantAll(t *testing.T, conn *net.TCPConn, want string) {
	t.Helper()
	got, err := io.ReadAll(conn)
	if err != nil || string(got) != want {
		t.Fatalf("read %q (%v), want %q", got, err, want)
	}
}

func TestHalfCloseReachesAServerOnEitherLoopback(t *testing.T) {
	for _, serverAt := range []string{"127.0.0.1:80", "[::1]:80"} {
		b := newBox(t, serverAt)
		for _, l := range b.publish(1, maxConnections).listeners {
			if addr := l.Addr().(*net.TCPAddr); !addr.IP.IsLoopback() {
				t.Fatalf("listens on %s", addr)
			}
			client := connect(t, l)
			sendLast(t, client, "question")
			server := b.accept()
			wantAll(t, server, "question")
			sendLast(t, server, "answer")
			wantAll(t, client, "answer")
		}
	}
}

func TestResetReachesTheOtherSide(t *testing.T) {
	b := newBox(t, "127.0.0.1:80")
	client := connect(t, b.publish(1, maxConnections).listeners[0])
	server := b.accept()
	// A byte from the server shows that the relay has begun.
	_, err := server.Write([]byte{1})
	must(t, err)
	_, err = client.Read(make([]byte, 1))
	must(t, err)
	reset(server)
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestClientIsResetWithoutAServer(t *testing.T) {
	p := newBox(t, "127.0.0.1:81").publish(1, maxConnections)
	client, err := net.Dial("tcp", p.listeners[0].Addr().String())
	if err == nil { // The reset may arrive before Dial returns.
		defer client.Close()
		_, err = io.ReadAll(client)
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestIdlePortsUseNoneOfTheLimit(t *testing.T) {
	b := newBox(t, "127.0.0.1:80")
	for _, l := range b.publish(8, 1).listeners {
		sendLast(t, connect(t, l), "hello")
		server := b.accept()
		wantAll(t, server, "hello")
		server.Close()
	}
}

func TestConnectionsPastTheLimitWait(t *testing.T) {
	b := newBox(t, "127.0.0.1:80")
	p := b.publish(2, 1)
	sendLast(t, connect(t, p.listeners[0]), "first")
	first := b.accept()
	sendLast(t, connect(t, p.listeners[1]), "second")

	// A slow machine can only make this pass.
	must(t, b.server.SetDeadline(time.Now().Add(50*time.Millisecond)))
	if _, err := b.server.Accept(); err == nil {
		t.Fatal("a connection went past the limit")
	}
	wantAll(t, first, "first")
	first.Close()
	wantAll(t, b.accept(), "second")
}

func TestTakenPortIsRefusedWithACure(t *testing.T) {
	taken := newBox(t, "127.0.0.1:80").server.Addr().(*net.TCPAddr).AddrPort().Port()
	_, err := Listen([]policy.Publish{{Host: taken, Box: 80}})
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(cure.Explain(err), "--publish HOSTPORT:80") {
		t.Errorf("got %v", err)
	}
}

func TestAnswerToARefusedUploadArrives(t *testing.T) {
	b := newBox(t, "127.0.0.1:80")
	port := b.publish(1, maxConnections).listeners[0]
	upload := make([]byte, 1<<20)
	// The answer races with the failure of the upload.
	for range 50 {
		client := connect(t, port)
		go func() {
			for err := error(nil); err == nil; {
				_, err = client.Write(upload)
			}
		}()
		server := b.accept()
		_, err := io.CopyN(io.Discard, server, 100_000)
		must(t, err)
		_, err = io.WriteString(server, "too large")
		must(t, err)
		server.Close()
		answer, err := io.ReadAll(client)
		if string(answer) != "too large" {
			t.Fatalf("read %q (%v)", answer, err)
		}
		client.Close()
	}
}

func TestFailureThatAWriteHasTakenIsPassedOn(t *testing.T) {
	b := newBox(t, "127.0.0.1:80")
	pair := func() (*side, *net.TCPConn) {
		return &side{TCPConn: connect(t, listener{TCPListener: b.server})}, b.accept()
	}
	for _, failure := range []error{syscall.ECONNRESET, syscall.ETIMEDOUT} {
		toServer, server := pair()
		toClient, client := pair()
		if errors.Is(failure, syscall.ECONNRESET) {
			reset(server)
		} else {
			giveUpSoon(t, toServer)
		}
		for err := error(nil); err == nil; {
			err = toServer.send(make([]byte, 1<<20))
		}
		if err := copyStream(toClient, toServer); !errors.Is(err, failure) {
			t.Errorf("the relay got %v, want %v", err, failure)
		}
		if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("after %v, the client got %v", failure, err)
		}
	}
}

// giveUpSoon has the kernel end a connection whose peer takes no more data.
func giveUpSoon(t *testing.T, conn syscall.Conn) {
	raw, err := conn.SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) {
		must(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 1))
	}))
}

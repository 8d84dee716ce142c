package keeper

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeHolder has no sockets, and serves until its client goes.
type fakeHolder struct{}

func (fakeHolder) Close() {}

func (fakeHolder) Serve(socket wire.Socket) error {
	_, err := io.Copy(io.Discard, socket)
	return err
}

// testKeeper is a sidecar's keeper whose calls the test answers.
type testKeeper struct {
	*lender
	t       *testing.T
	address *net.UnixAddr
	calls   <-chan *call
}

func newTestKeeper(t *testing.T) *testKeeper {
	// The kernel chooses an unused abstract address.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix"})
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	lender, err := newLender(func(f func() error) error { return f() }, nil)
	must(t, err)
	lender.install = func() (socketHolder, error) { return fakeHolder{}, nil }
	return &testKeeper{lender: lender, t: t, address: listener.Addr().(*net.UnixAddr), calls: acceptCalls(listener)}
}

func (k *testKeeper) dial() *net.UnixConn {
	socket, err := net.DialUnix("unix", nil, k.address)
	must(k.t, err)
	k.t.Cleanup(func() { socket.Close() })
	return socket
}

// askToServe returns a supervisor's two connections, and the call that the keeper got.
func (k *testKeeper) askToServe() (*wire.Conn[request, Report], *os.File, *call) {
	conn := wire.New[request, Report](k.dial())
	clientEnd, holderEnd, err := localsocket.Pair()
	must(k.t, err)
	defer holderEnd.Close()
	k.t.Cleanup(func() { clientEnd.Close() })
	must(k.t, conn.Send(request{Version: version, Verb: verbServe}, int(holderEnd.Fd())))
	return conn, clientEnd, <-k.calls
}

func TestAnswerComesBeforeAnyChange(t *testing.T) {
	k := newTestKeeper(t)
	for range 200 {
		conn, clientEnd, c := k.askToServe()
		must(t, serveGateway(k.lender, c, Report{Hostname: "first"}))
		k.notify(Report{Links: []string{"eth1"}})
		report, files, err := conn.Receive()
		must(t, err)
		if report.Hostname != "first" || len(files) != 1 {
			t.Fatalf("the answer was %+v, with %d files", report, len(files))
		}
		wire.CloseAll(files)
		clientEnd.Close()
		conn.Close()
		k.endLease(Stopped)
	}
}

func TestOneSupervisorAtATime(t *testing.T) {
	k := newTestKeeper(t)
	first, firstClient, c := k.askToServe()
	must(t, serveGateway(k.lender, c, Report{}))
	_, files, err := first.Receive()
	must(t, err)
	defer wire.CloseAll(files)
	_, err = files[0].WriteString("good.test")
	must(t, err)

	second, _, c := k.askToServe()
	if err := serveGateway(k.lender, c, Report{}); err == nil || !strings.Contains(err.Error(), "another gateway") {
		t.Fatalf("a second gateway got %v", err)
	}

	firstClient.Close()
	<-k.current.ended
	must(t, serveGateway(k.lender, c, Report{}))
	_, files, err = second.Receive()
	must(t, err)
	defer wire.CloseAll(files)
	addresses, err := io.ReadAll(io.NewSectionReader(files[0], 0, 100))
	if err != nil || string(addresses) != "good.test" {
		t.Errorf("the next gateway found the address map %q (%v)", addresses, err)
	}
}

func TestEndLeaseWaitsForTheSupervisor(t *testing.T) {
	k := newTestKeeper(t)
	conn, clientEnd, c := k.askToServe()
	must(t, serveGateway(k.lender, c, Report{}))
	_, files, err := conn.Receive()
	must(t, err)
	wire.CloseAll(files)

	told := make(chan End, 1)
	go func() {
		report, _, _ := conn.Receive()
		told <- report.End
		clientEnd.Close()
	}()
	k.endLease(Detached)
	if len(told) == 0 || <-told != Detached || k.current != nil {
		t.Error("the lease ended before its supervisor was told why")
	}
}

func TestFailedInstallReachesTheSupervisor(t *testing.T) {
	k := newTestKeeper(t)
	k.install = func() (socketHolder, error) { return nil, errors.New("port is taken") }
	go func() {
		c := <-k.calls
		c.finish(serveGateway(k.lender, c, Report{}))
	}()
	_, err := borrow(k.dial(), Ports{})
	if err == nil || err.Error() != "port is taken" {
		t.Errorf("got %v", err)
	}
}

func TestOtherVersionIsRefusedWithACure(t *testing.T) {
	conn := wire.New[request, Report](newTestKeeper(t).dial())
	must(t, conn.Send(request{Version: version + 1, Verb: verbDetach}))
	report, _, err := conn.Receive()
	must(t, err)
	if !strings.HasSuffix(report.Error, "this Postern version 2\nRestart the container") {
		t.Errorf("got %q", report.Error)
	}
}

// A supervisor starts another keeper only after errGone.
func TestKeeperThatHangsUpIsGone(t *testing.T) {
	k := newTestKeeper(t)
	go func() {
		c := <-k.calls
		wire.CloseAll(c.files)
		c.conn.Close()
	}()
	if _, err := borrow(k.dial(), Ports{}); !errors.Is(err, errGone) {
		t.Errorf("got %v", err)
	}
}

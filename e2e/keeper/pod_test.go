// Package keeper tests a pod's keeper and lease in real namespaces, without a cluster.
// The test network's host plays the pod, and its world plays the rest of the cluster.
package keeper

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/container/keeper"
)

const (
	patience = 30 * time.Second
	// relayVariable makes the test binary relay a pod's inbound ports. It names the link folder.
	relayVariable = "POSTERN_TEST_RELAY"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(relayVariable); dir != "" {
		relayInbound(dir)
	}
	os.Exit(testnet.Main(m.Run))
}

func relayInbound(dir string) {
	lease, err := keeper.BorrowPod(context.Background(), dir)
	if err != nil {
		panic(err)
	}
	fmt.Println("borrowed")
	lease.RelayInbound(context.Background(), func(err error) { fmt.Println(err) })
}

// pod has a network that ClosePod has closed.
type pod struct {
	*testnet.Net
	keeper.Pod
	t *testing.T
	// namespace is the path that a runtime would give a plugin.
	namespace string
}

func newPod(t *testing.T) *pod {
	n := testnet.New(t)
	p := &pod{Net: n, t: t, namespace: pathOf(t, n.Host), Pod: keeper.Pod{
		Dir:      t.TempDir(),
		LinkDir:  n.Mkdir(filepath.Join(n.Home, "link")),
		Identity: keeper.Identity{UID: "6f1c", Namespace: "ci", Name: "build"},
		Cluster:  keeper.NewClusterFeed(keeper.Cluster{}),
	}}
	t.Cleanup(func() { testnet.Must(t, keeper.ReleasePod(p.Dir)) })
	testnet.Must(t, keeper.ClosePod(p.namespace, p.Dir))
	return p
}

func pathOf(t *testing.T, ns *testnet.Namespace) string {
	var file *os.File
	testnet.Must(t, ns.Do(func() (err error) {
		file, err = os.Open("/proc/thread-self/ns/net")
		return err
	}))
	t.Cleanup(func() { file.Close() })
	return fmt.Sprintf("/proc/self/fd/%d", file.Fd())
}

// startKeeper returns a function that ends it. The gateway cannot tell that from a crash.
func (p *pod) startKeeper() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- keeper.KeepPod(ctx, p.Pod) }()
	stop = sync.OnceFunc(func() {
		cancel()
		testnet.Must(p.t, <-ended)
	})
	p.t.Cleanup(stop)
	return stop
}

func (p *pod) borrow() *keeper.PodLease {
	p.t.Helper()
	lease, err := keeper.BorrowPod(p.context(), p.LinkDir)
	testnet.Must(p.t, err)
	return lease
}

func (p *pod) context() context.Context {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	p.t.Cleanup(cancel)
	return ctx
}

func (p *pod) dial(from *testnet.Namespace, network, address string) net.Conn {
	p.t.Helper()
	conn, err := from.DialContext(p.context(), network, address)
	testnet.Must(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	testnet.Must(p.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// serveEcho tells each client its address in a line, and then echoes.
func serveEcho(listener net.Listener) {
	go testnet.ServeTCP(listener, func(conn *net.TCPConn) {
		fmt.Fprintln(conn, netip.MustParseAddrPort(conn.RemoteAddr().String()).Addr())
		_, _ = io.Copy(conn, conn)
	})
}

func wantText(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	testnet.Must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("got %q (%v), want %q", got, err, want)
	}
}

func wantEcho(t *testing.T, conn net.Conn) {
	t.Helper()
	fmt.Fprint(conn, "echo")
	wantText(t, conn, "echo")
}

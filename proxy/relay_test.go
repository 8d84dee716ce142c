package proxy

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"testing"
)

// There are more tunnels than pipes, so that both ways of copying run.
func TestRelayKeepsEveryByte(t *testing.T) {
	const tunnels, size = 2 * maxPipes, 3 << 20
	rig := newLoopbackRig(t)
	var all sync.WaitGroup
	start := make(chan struct{})
	for i := range tunnels {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		client := rig.connect("good.test:9000", "")
		server := <-rig.dialed
		all.Go(func() {
			_, _ = client.Write(data)
			_ = client.CloseWrite()
		})
		all.Go(func() {
			<-start
			_, _ = io.Copy(struct{ io.Writer }{server}, server)
			server.Close()
		})
		all.Go(func() {
			if echoed, err := io.ReadAll(client); err != nil || !bytes.Equal(echoed, data) {
				t.Errorf("tunnel %d: %d bytes came back, %v", i, len(echoed), err)
			}
		})
	}
	close(start)
	all.Wait()
	if _, sum := rig.finish(); sum.Count != tunnels || sum.BytesSent != tunnels*size || sum.BytesReceived != tunnels*size {
		t.Errorf("recorded %+v", sum)
	}
	if open := rig.proxy.limits.pipes.open; open != 0 {
		t.Errorf("%d pipes are left", open)
	}
}

func TestResetArrivesAsAReset(t *testing.T) {
	for _, serverResets := range []bool{true, false} {
		rig := newLoopbackRig(t)
		from := rig.connect("good.test:9000", "")
		to := <-rig.dialed
		if serverResets {
			from, to = to, from
		}
		_, _ = from.Write([]byte("cut"))
		expectBytes(t, to, "cut")
		_ = from.SetLinger(0)
		from.Close()
		if _, err := io.ReadAll(to); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the server resets: %v; the other side sees %v", serverResets, err)
		}
		rig.finish()
	}
}

func TestOtherProtocolsAreNotTakenForTLS(t *testing.T) {
	// A length prefix of 790 starts as a TLS record does.
	for _, first := range []string{"\x16\x03\x00\x00\x07\x00\x00\x00", "\x16x", "x"} {
		rig := newLoopbackRig(t)
		client := rig.connect("good.test:9000", first)
		expectBytes(t, <-rig.dialed, first)
		client.Close()
		if reasons, _ := rig.finish(); reasons != "" {
			t.Errorf("%q: %s", first, reasons)
		}
	}
}

func expectBytes(t *testing.T, conn *net.TCPConn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got[:n], err, want)
	}
}

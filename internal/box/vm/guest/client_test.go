package guest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/vm/mux"
	"github.com/postern/postern/internal/sys/wire"
)

// connectTo returns the client of a guest that gives every call but Setup to answer.
func connectTo(t *testing.T, answer func(Call, []*mux.Stream)) *Client {
	t.Helper()
	return connectWith(t, Config{}, answer)
}

func connectWith(t *testing.T, config Config, answer func(Call, []*mux.Stream)) *Client {
	t.Helper()
	hostsPort, guestsPort := net.Pipe()
	go func() {
		_, _ = io.WriteString(guestsPort, Greeting)
		mux.Guest(guestsPort, func(group []*mux.Stream) {
			call, _ := Receive[Call](group[0], MaxCall)
			if call.Setup != nil {
				_ = Send(group[0], Reply{Release: "6.1\x1b[2J" + strings.Repeat("x", 500)})
				return
			}
			answer(call, group)
		})
	}()
	client, err := Connect(t.Context(), hostsPort, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// beating answers heartbeats, and gives the other calls to answer.
func beating(answer func(Call, []*mux.Stream)) func(Call, []*mux.Stream) {
	return func(call Call, group []*mux.Stream) {
		if call.Beat.IsZero() {
			answer(call, group)
			return
		}
		_ = Send(group[0], Reply{})
	}
}

func silent(Call, []*mux.Stream) {}

// onTerminal needs no descriptors.
func onTerminal() boxinit.Task {
	return boxinit.Task{Terminal: &boxinit.Terminal{Streams: [3]bool{true, true, true}}}
}

func TestAGuestThatNeverGreetsMeetsTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port, _ := net.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := Connect(ctx, port, Config{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	})
}

func TestOnlyASilentGuestIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		alive, hung := connectTo(t, beating(silent)), connectTo(t, silent)
		if err := hung.Wait(); !strings.Contains(err.Error(), "the guest hangs") {
			t.Error(err)
		}
		time.Sleep(10 * time.Minute)
		if err := alive.session.Err(); err != nil {
			t.Error(err)
		}
	})
}

// startWithoutStreams needs no descriptor, so a test's clock can be a fake one.
func startWithoutStreams(t *testing.T, client *Client) *process {
	t.Helper()
	p := client.newProcess(true)
	t.Cleanup(p.Close)
	group, err := client.call(Call{Start: &Start{}}, 1)
	if err != nil {
		t.Fatal(err)
	}
	p.control = group[0]
	return p
}

// The caps and guards begin when Start returns.
func TestAGuestCannotHoldUpTheStart(t *testing.T) {
	p := connectTo(t, beating(silent)).newProcess(true)
	defer p.Close()
	master, err := p.Start(onTerminal(), nil)
	if err != nil {
		t.Fatal(err)
	}
	master.Close()
}

func TestTheStopsOfAnAbandonedGuestAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := connectTo(t, beating(func(_ Call, group []*mux.Stream) {
			for range 100 {
				_ = Send(group[0], Reply{Kind: boxinit.Stopped})
			}
		}))
		p := startWithoutStreams(t, client)
		synctest.Wait()
		client.Abandon()
		report, err := p.Next()
		if err != nil || report.Status != 137 {
			t.Fatal(report, err)
		}
	})
}

func TestAGuestCannotOutlastSIGKILL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := connectTo(t, beating(silent))
		p := startWithoutStreams(t, client)
		for range 10 * maxOrders { // nothing reads these, and none may wait
			p.Signal(unix.SIGTERM)
		}
		client.Signal(unix.SIGKILL)
		report, err := p.Next()
		if err != nil || report.Status != 137 || !errors.Is(client.Wait(), errNotKilled) {
			t.Fatal(report, err)
		}
	})
}

func TestASlowGuestIsAskedOneQuestionAndWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var questions atomic.Int32
		client := connectTo(t, beating(func(Call, []*mux.Stream) { questions.Add(1) }))
		start := time.Now()
		for range 1000 {
			if process := client.Find(event.Flow{}); process != (event.Process{}) {
				t.Fatal(process)
			}
		}
		if waited := time.Since(start); waited != maxLookup || questions.Load() != 1 {
			t.Fatalf("%d questions took %v", questions.Load(), waited)
		}
	})
}

func TestOutputThatCannotBeWrittenFailsTheProcess(t *testing.T) {
	client := connectTo(t, beating(func(_ Call, group []*mux.Stream) {
		_, _ = io.WriteString(group[StdoutStream], "the result")
		_ = group[StdoutStream].Flush()
		_ = Send(group[ControlStream], Reply{Kind: boxinit.Exited})
	}))
	readOnly, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer readOnly.Close()
	p := client.newProcess(true)
	defer p.Close()
	if _, err := p.Start(boxinit.Task{}, slices.Repeat([]int{int(readOnly.Fd())}, 3)); err != nil {
		t.Fatal(err)
	}
	report, err := p.Next()
	if err != nil || report.Status != statusFailed || !strings.Contains(report.Error, "write stdout") {
		t.Fatal(report, err)
	}
}

func TestTheAgentsPathCannotBeLedToAnotherSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"agent", "other"} {
		listener, err := net.Listen("unix", name)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go func() {
			conn, err := listener.Accept()
			if err == nil {
				_, _ = io.WriteString(conn, name)
				conn.Close()
			}
		}()
	}
	accepts := make(chan *mux.Stream, 2)
	connectWith(t, Config{SSHAgent: "agent"}, beating(func(_ Call, group []*mux.Stream) { accepts <- group[0] }))
	if err := errors.Join(os.Rename("agent", "moved"), os.Symlink("other", "agent")); err != nil {
		t.Fatal(err)
	}
	stream := <-accepts
	_ = Send(stream, Reply{})
	reached, err := io.ReadAll(stream)
	if string(reached) != "agent" {
		t.Fatalf("the guest reached %q (%v)", reached, err)
	}
}

func TestADiskFitsItsCapAndTheHost(t *testing.T) {
	dir := t.TempDir()
	if _, err := fitDisk(dir, 1<<20); err == nil || !strings.Contains(err.Error(), "--scratch") {
		t.Errorf("a tiny cap gave %v", err)
	}
	size, err := fitDisk(dir, 20<<20+1)
	if size != 20<<20 {
		t.Errorf("a small cap gave %d (%v)", size, err)
	}
	var host unix.Statfs_t
	size, err = fitDisk(dir, 1<<62)
	if errors.Join(err, unix.Statfs(dir, &host)) != nil || size > int64(host.Blocks)*host.Bsize {
		t.Errorf("a huge cap gave %d (%v)", size, err)
	}
}

func TestWhatGoesPastTheOverlay(t *testing.T) {
	setup := Config{Mounts: []layout.Mount{
		{Kind: layout.Empty, Source: layout.StagedDisk + "/home", Path: "/home/u"},
		{Kind: layout.Writable, Source: "/srv/project", Path: "/srv/project"},
		{Kind: layout.Empty, Path: "/run"},
		{Kind: layout.System, Source: "/usr", Path: "/usr"},
		{Kind: layout.ReadOnly, Source: "/srv/data", Path: "/srv/data"},
		{Kind: layout.ReadOnly, Source: layout.StagedOwnDir + "/0-hosts", Path: "/etc/hosts"},
	}}.setup()
	if want := []wire.Text{"/home/u", "/srv/project", "/srv/data"}; !slices.Equal(setup.Through, want) {
		t.Fatalf("got %q, want %q", setup.Through, want)
	}
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
}

// Whatever a guest replies, each call returns, and what comes of it is possible, small and plain text.
func FuzzReplies(f *testing.F) {
	f.Add([]byte(`{"Kind":"stopped"}`), []byte(`{"Kind":"exited","Status":3,"Error":"\u001b[2J"}`), []byte{})
	f.Add([]byte(`{"Kind":"stopped"}`), []byte(`{"Kind":"exited","Status":256}`), []byte{})
	f.Add([]byte(`{"Kind":"exited","Error":"\u0007"}`), []byte(`{"Kind":"started"}`), []byte{})
	f.Add([]byte(`{"Kind":"stopped","Process":{"pid":-1,"exe":"x"}}`), []byte(`{"Kind":"mode"}`), []byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, first, second, rest []byte) {
		var replies bytes.Buffer
		for _, body := range [][]byte{first, second} {
			replies.Write([]byte{0, 0, byte(len(body) >> 8), byte(len(body))})
			replies.Write(body)
		}
		replies.Write(rest)
		answer := func(_ Call, group []*mux.Stream) {
			_, _ = group[0].Write(replies.Bytes())
			closeAll(group)
		}
		client := connectTo(t, answer)
		if detail := client.Layers()[0].Detail; !isPlain(detail) || len(detail) > 400 {
			t.Fatalf("the layer is %q", detail)
		}
		if err := client.addLocalhostPort(80); err != nil && !isPlain(err.Error()) {
			t.Fatalf("the error is %q", err)
		}
		if claim := client.Find(event.Flow{}); claim.PID < 0 || len(claim.Exe) > maxExe {
			t.Fatalf("the claim is %+v", claim)
		}
		followToItsEnd(t, connectTo(t, answer).newProcess(true))
	})
}

func followToItsEnd(t *testing.T, p *process) {
	defer p.Close()
	master, err := p.Start(onTerminal(), nil)
	if err == nil {
		defer master.Close()
	}
	var report boxinit.Report
	for err == nil && report.Kind != boxinit.Exited {
		report, err = p.Next()
		isKnown := slices.Contains([]boxinit.Kind{boxinit.Stopped, boxinit.ModeChanged, boxinit.Exited}, report.Kind)
		if err == nil && (!isKnown || report.Status != int(uint8(report.Status)) || !isPlain(report.Error)) {
			t.Fatalf("the report is %+v", report)
		}
	}
	if err != nil && !isPlain(err.Error()) {
		t.Fatalf("the error is %q", err)
	}
}

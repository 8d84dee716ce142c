package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/localsocket"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair has one end of each kind of Socket.
func pair(t *testing.T) (*os.File, *net.UnixConn) {
	file, other, err := localsocket.Pair()
	must(t, err)
	defer other.Close()
	conn, err := net.FileConn(other)
	must(t, err)
	t.Cleanup(func() {
		file.Close()
		conn.Close()
	})
	return file, conn.(*net.UnixConn)
}

func bothWays(t *testing.T, test func(t *testing.T, from, to Socket)) {
	t.Run("from a file", func(t *testing.T) {
		file, conn := pair(t)
		test(t, file, conn)
	})
	t.Run("to a file", func(t *testing.T) {
		file, conn := pair(t)
		test(t, conn, file)
	})
}

func frame(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

// tracked is the writing end of a pipe, whose reading end shows when the last copy is closed.
type tracked struct{ reader, writer *os.File }

func track(t *testing.T) tracked {
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { CloseAll([]*os.File{reader, writer}) })
	return tracked{reader, writer}
}

func (p tracked) copies(n int) []int { return slices.Repeat([]int{int(p.writer.Fd())}, n) }

func (p tracked) wantNoCopyLeft(t *testing.T) {
	t.Helper()
	p.writer.Close()
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(p.reader.Fd()), Events: unix.POLLHUP}}, 0)
	if ready != 1 {
		t.Errorf("a descriptor leaked (%v)", err)
	}
}

func TestFramingStaysTheSame(t *testing.T) {
	from, to := pair(t)
	must(t, New[[]Text, int](from).Send([]Text{"\xff"}))
	from.Close()
	got, err := io.ReadAll(to)
	if want := "\x00\x00\x00\x08" + `["/w=="]`; err != nil || string(got) != want {
		t.Errorf("sent %q (%v), want %q", got, err, want)
	}
}

func TestFilesStayWithTheirMessage(t *testing.T) {
	bothWays(t, func(t *testing.T, from, to Socket) {
		pipe := track(t)
		counts := []int{0, 1, 0, MaxFiles, 2}
		for _, count := range counts {
			must(t, New[int, int](from).Send(count, pipe.copies(count)...))
		}
		for _, want := range counts {
			count, files, err := New[int, int](to).Receive()
			if err != nil || count != want || len(files) != want {
				t.Fatalf("got message %d with %d files (%v), want %d", count, len(files), err, want)
			}
			for _, file := range files {
				flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFD, 0)
				if err != nil || flags&unix.FD_CLOEXEC == 0 {
					t.Errorf("a child would inherit a received file (%v)", err)
				}
			}
			CloseAll(files)
		}
		pipe.wantNoCopyLeft(t)
	})
}

// Each message is larger than the socket's buffer, so it is written in parts.
func TestConcurrentLargeMessagesStayWhole(t *testing.T) {
	bothWays(t, func(t *testing.T, from, to Socket) {
		const size, letters = 1 << 20, "abcd"
		fds := track(t).copies(1)
		sender := New[string, int](from)
		var senders sync.WaitGroup
		for _, letter := range letters {
			senders.Go(func() {
				if err := sender.Send(strings.Repeat(string(letter), size), fds...); err != nil {
					t.Error(err)
				}
			})
		}
		receiver := New[int, string](to)
		for range letters {
			text, files, err := receiver.Receive()
			must(t, err)
			if strings.Count(text, text[:1]) != size || len(files) != 1 {
				t.Errorf("got a mixed message of %d bytes, or %d files", len(text), len(files))
			}
			CloseAll(files)
		}
		senders.Wait()
	})
}

func TestSendRefusesWhatThePeerWould(t *testing.T) {
	from, to := pair(t)
	sender := New[string, int](from)
	if err := sender.Send(strings.Repeat("x", maxMessage)); !errors.Is(err, errTooLarge) {
		t.Errorf("a long message gave %v", err)
	}
	if err := sender.Send("", track(t).copies(MaxFiles+1)...); !errors.Is(err, errTooLarge) {
		t.Errorf("too many files gave %v", err)
	}
	must(t, sender.Send("next"))
	if got, _, err := New[int, string](to).Receive(); got != "next" {
		t.Errorf("after the refusals, got %q (%v)", got, err)
	}
}

func TestBadMessageLeaksNoFile(t *testing.T) {
	for _, test := range []struct {
		data  []byte
		files int
		want  string
	}{
		{binary.BigEndian.AppendUint32(nil, maxMessage+1), 1, "too large"},
		{frame("1"), MaxFiles + 1, "too many open files"},
		{frame("{"), 1, "unexpected end of JSON"},
		{frame(`"text"`), 1, "cannot unmarshal"},
		{frame("12345")[:6], 1, "EOF"},
	} {
		to, from := pair(t)
		pipe := track(t)
		_, _, err := from.WriteMsgUnix(test.data, unix.UnixRights(pipe.copies(test.files)...), nil)
		must(t, err)
		from.Close()
		_, files, err := New[int, int](to).Receive()
		if err == nil || !strings.Contains(err.Error(), test.want) || files != nil {
			t.Errorf("%q: got %d files and %v, want %q", test.data, len(files), err, test.want)
		}
		pipe.wantNoCopyLeft(t)
	}
}

func TestPeerThatDiesIsEOF(t *testing.T) {
	whole := frame("12345")
	for length := range len(whole) {
		for _, leavesUnread := range []bool{false, true} {
			socket, peer := pair(t)
			conn := New[int, int](socket)
			if leavesUnread {
				must(t, conn.Send(1))
			}
			_, err := peer.Write(whole[:length])
			must(t, err)
			peer.Close()
			if _, _, err := conn.Receive(); !errors.Is(err, io.EOF) {
				t.Errorf("after %d bytes (unread: %v), got %v", length, leavesUnread, err)
			}
			if err := conn.Send(1); !errors.Is(err, unix.EPIPE) {
				t.Errorf("sending to it gave %v", err)
			}
		}
	}
}

func TestCloseEndsReceive(t *testing.T) {
	bothWays(t, func(t *testing.T, _, to Socket) {
		conn := New[int, int](to)
		go conn.Close()
		if _, _, err := conn.Receive(); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}

func TestInheritTakesOnlyAUnixSocket(t *testing.T) {
	if _, err := Inherit(track(t).copies(1)[0]); err == nil {
		t.Error("took a pipe")
	}
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	must(t, err)
	defer unix.Close(fds[1])
	socket, err := Inherit(fds[0])
	must(t, err)
	defer socket.Close()
	flags, err := unix.FcntlInt(uintptr(fds[0]), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("a child would inherit the socket (%v)", err)
	}
}

// Any bytes survive as a Text, wherever the stream is cut into two reads.
func FuzzTextSurvives(f *testing.F) {
	f.Add("", uint(0))
	f.Add("caf\xe9 \x00\"<\u2028\xed\xa0\x80", uint(1))
	f.Add("\xff\xfe", uint(headerSize))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		text = text[:min(len(text), 1<<10)] // It must fit the socket's buffer.
		from, tap := pair(t)
		must(t, New[Text, int](from).Send(Text(text)))
		from.Close()
		sent, err := io.ReadAll(tap)
		must(t, err)

		// The kernel ends a read at bytes that came with a file.
		to, relay := pair(t)
		first := 1 + int(cut%uint(len(sent)))
		_, _, err = relay.WriteMsgUnix(sent[:first], unix.UnixRights(track(t).copies(1)...), nil)
		must(t, err)
		_, err = relay.Write(sent[first:])
		must(t, err)
		got, files, err := New[int, Text](to).Receive()
		CloseAll(files)
		if err != nil || string(got) != text || len(files) != 1 {
			t.Errorf("sent %q, and got %q with %d files (%v)", text, got, len(files), err)
		}
	})
}

package mux

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
)

// pair returns the two ends of a group of streams.
func pair(t *testing.T, count int) (host, guest []*Stream) {
	t.Helper()
	hostsPort, guestsPort := net.Pipe()
	accepted := make(chan []*Stream)
	Guest(guestsPort, func(group []*Stream) { accepted <- group })
	session := Host(hostsPort)
	t.Cleanup(func() { session.Fail(net.ErrClosed) })
	host, err := session.Open(count)
	if err != nil {
		t.Fatal(err)
	}
	return host, <-accepted
}

func TestBytesComeBackWhole(t *testing.T) {
	host, guest := pair(t, 1)
	sent := make([]byte, 5*window+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = io.Copy(guest[0], guest[0])
		guest[0].Close()
	}()
	go func() {
		_, _ = host[0].Write(sent)
		_ = host[0].CloseWrite()
	}()
	received, err := io.ReadAll(host[0])
	if err != nil || !bytes.Equal(received, sent) {
		t.Fatalf("%d of %d bytes came back (%v)", len(received), len(sent), err)
	}
}

func TestAnUnreadStreamHoldsUpOnlyItsOwnWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, guest := pair(t, 2)
		ended := make(chan error, 1)
		go func() {
			_, err := guest[0].Write(make([]byte, 2*window))
			ended <- err
		}()
		synctest.Wait()
		if len(ended) > 0 {
			t.Fatal("the writer did not wait for the reader")
		}
		_, _ = guest[1].Write([]byte("x"))
		if _, err := host[1].Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		host[0].Close()
		if err := <-ended; !errors.Is(err, io.ErrClosedPipe) {
			t.Fatalf("a write to a closed stream gave %v", err)
		}
	})
}

func TestFlushWaitsUntilTheReaderComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, guest := pair(t, 1)
		flushed := make(chan error, 1)
		_, _ = guest[0].Write([]byte("last words"))
		go func() { flushed <- guest[0].Flush() }()
		buffer := make([]byte, 64)
		_, _ = host[0].Read(buffer)
		synctest.Wait()
		if len(flushed) > 0 {
			t.Fatal("Flush returned while the reader may still be writing the bytes out")
		}
		go host[0].Read(buffer) //nolint:errcheck // it ends with the session
		if err := <-flushed; err != nil {
			t.Fatal(err)
		}
	})
}

func frame(k kind, id, value uint32, data ...byte) []byte {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{byte(k)}, id), value)
	return append(header, data...)
}

// feed gives a host with two open streams all that a guest sends. It returns the session, once that has ended, and what it sent in answer.
func feed(t *testing.T, input []byte) (session *Session, answer []byte) {
	t.Helper()
	reader, writer := io.Pipe()
	var sent bytes.Buffer
	session = Host(struct {
		io.ReadCloser
		io.Writer
	}{reader, &sent})
	if _, err := session.Open(2); err != nil {
		t.Fatal(err)
	}
	sent.Reset()
	_, _ = writer.Write(input)
	writer.Close()
	<-session.Done()
	return session, sent.Bytes()
}

func breaches() map[string][]byte {
	return map[string][]byte{
		"opening a stream":   frame(kindOpen, 5, 1),
		"an unknown kind":    frame(77, 0, 0),
		"a huge frame":       frame(kindData, 0, 1<<31),
		"unearned credit":    frame(kindCredit, 0, 1),
		"data after the end": slices.Concat(frame(kindEnd, 0, 0), frame(kindData, 0, 1, 'x')),
		"passing the window": bytes.Repeat(frame(kindData, 1, maxData, make([]byte, maxData)...), window/maxData+1),
	}
}

func TestABreachEndsTheSession(t *testing.T) {
	for name, input := range breaches() {
		if session, _ := feed(t, input); !errors.Is(session.Err(), ErrMalformed) {
			t.Errorf("%s gave %v", name, session.Err())
		}
	}
}

// Whatever a guest sends, the host answers nothing, gains no stream, and holds no more than a window for each.
func FuzzHost(f *testing.F) {
	for _, input := range breaches() {
		f.Add(input[:min(len(input), 64)], uint8(1))
	}
	f.Add(frame(kindData, 1, 4000, make([]byte, 4000)...), uint8(200))
	f.Fuzz(func(t *testing.T, input []byte, repeats uint8) {
		session, answer := feed(t, bytes.Repeat(input, int(repeats)))
		if len(answer) > 0 || len(session.streams) != 2 {
			t.Fatalf("the host sent %d bytes, and has %d streams", len(answer), len(session.streams))
		}
		for _, stream := range session.streams {
			if stream.arrived.Len() > window || stream.unconfirmed != 0 {
				t.Fatalf("a stream holds %d bytes, and is owed credit for %d", stream.arrived.Len(), stream.unconfirmed)
			}
		}
	})
}

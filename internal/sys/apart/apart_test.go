package apart

import (
	"io"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func newPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close() })
	if err := reader.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return reader, writer
}

func TestAThreadApartHoldsOneDescriptorUntilItEnds(t *testing.T) {
	keptReader, kept := newPipe(t)
	otherReader, other := newPipe(t)
	proceed := make(chan struct{})
	fd := int(kept.Fd())
	err := Start(func() {
		<-proceed
		runtime.GC() // this and a timer use the poller
		time.Sleep(time.Millisecond)
		_, _ = unix.Write(fd, []byte("apart"))
	}, fd)
	if err != nil {
		t.Fatal(err)
	}
	kept.Close()
	other.Close()
	if _, err := io.ReadAll(otherReader); err != nil {
		t.Errorf("the thread holds another descriptor: %v", err)
	}
	close(proceed)
	if got, err := io.ReadAll(keptReader); string(got) != "apart" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

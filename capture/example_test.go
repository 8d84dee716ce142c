package capture_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/capture"
	"github.com/postern/postern/event"
)

// In this example the firewall has refused three datagrams, and NFLOG has lost
// them all. A real log needs privilege, so a silent socket stands in for the
// one that went through Subscribe.
func Example() {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		log.Fatal(err)
	}
	socket := os.NewFile(uintptr(fd), "nflog")
	defer socket.Close()

	// The task has ended, so Run takes what is left and returns.
	ctx, taskEnded := context.WithCancel(context.Background())
	taskEnded()

	var pcapng bytes.Buffer
	err = capture.Run(ctx, capture.Config{
		Log:  socket,
		File: &pcapng,
		Refused: func() (map[event.Proto]uint64, error) {
			return map[event.Proto]uint64{event.UDP: 3}, nil
		},
		Events: event.SinkFunc(func(e event.Event) {
			fmt.Printf("%s %d %s packets: %s\n", e.Verdict, e.Count, e.Proto, e.Detail)
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// deny 3 udp packets: counted by the kernel; too many to log one by one
}

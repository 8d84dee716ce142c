package capture

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/gopacket/gopacket/pcapgo"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

// logged is a refused datagram as NFLOG reports it.
func logged() ([]byte, error) {
	packet, _ := hex.DecodeString(samples["udp 203.0.113.9:443 "])
	attributes := netlink.NewAttributeEncoder()
	attributes.String(attrPrefix, string(event.UDP))
	attributes.Bytes(attrPayload, packet)
	body, err := attributes.Encode()
	message := slices.Concat(make([]byte, unix.NLMSG_HDRLEN+familyHeader), body)
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	binary.NativeEndian.PutUint16(message[4:], msgPacket)
	return message, err
}

func TestTheFileIsBoundedAndTheCountIsNot(t *testing.T) {
	const batch, sent, counted, kept = 100, 50_100, 60_000, 50_000
	message, err := logged()
	fds, pairErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err := errors.Join(err, pairErr); err != nil {
		t.Fatal(err)
	}
	log, kernel := os.NewFile(uintptr(fds[0]), "log"), os.NewFile(uintptr(fds[1]), "kernel")
	defer log.Close()
	defer kernel.Close()
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		for range sent / batch {
			if _, err := kernel.Write(bytes.Repeat(message, batch)); err != nil {
				t.Error(err)
			}
		}
	}()

	var file bytes.Buffer
	var total uint64
	err = Run(ctx, Config{
		Log: log, File: &file, Events: event.SinkFunc(func(e event.Event) { total += e.Count }),
		Refused: func() (map[event.Proto]uint64, error) {
			if ctx.Err() == nil {
				return map[event.Proto]uint64{}, nil
			}
			return map[event.Proto]uint64{event.UDP: counted}, nil
		},
	})
	reader, readErr := pcapgo.NewNgReader(&file, pcapgo.DefaultNgReaderOptions)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	var packets int
	for _, _, err := reader.ReadPacketData(); err == nil; _, _, err = reader.ReadPacketData() {
		packets++
	}
	if packets != kept || total != counted {
		t.Errorf("%d packets in the file and %d counted; want %d and %d", packets, total, kept, counted)
	}
}

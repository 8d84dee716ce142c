package proxy

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
)

// piecemeal is a connection that yields its bytes in pieces of one size.
type piecemeal struct {
	net.Conn
	source   io.Reader
	piece    int
	deadline time.Time
}

func (c *piecemeal) Read(p []byte) (int, error)        { return c.source.Read(p[:min(len(p), c.piece)]) }
func (c *piecemeal) SetReadDeadline(t time.Time) error { c.deadline = t; return nil }
func (c *piecemeal) Close() error                      { return nil }

// Each byte of the plan is a frame: its low bits say which kind, and the rest how large.
func FuzzHeaderLimiter(f *testing.F) {
	f.Add([]byte{0, 1, 0xfe, 0xfc, 0xfc, 0xfc}, uint16(0))
	f.Add([]byte{0xfd, 0xfd, 0xfc}, uint16(4095))
	f.Add([]byte{0xfc, 0xfe, 0xfe, 0xfe, 5}, uint16(6))
	f.Fuzz(func(t *testing.T, plan []byte, piece uint16) {
		sent := bytes.NewBufferString(http2.ClientPreface)
		framer := http2.NewFramer(sent, nil)
		var block int
		var over bool
		for _, step := range plan[:min(len(plan), 16)] {
			payload, ends := bytes.Repeat([]byte{frameHeaders}, int(step>>2)<<10), step&1 == 0
			var err error
			switch {
			case block > 0:
				err = framer.WriteContinuation(1, ends, payload)
			case step&2 != 0:
				if err := framer.WriteData(1, false, payload); err != nil {
					t.Fatal(err)
				}
				continue
			default:
				err = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: payload, EndHeaders: ends})
			}
			if err != nil {
				t.Fatal(err)
			}
			block += frameHeaderSize + len(payload)
			if over = over || block > maxHead; ends {
				block = 0
			}
		}
		var exceeded atomic.Bool
		conn := &piecemeal{source: bytes.NewReader(sent.Bytes()), piece: int(piece) + 1}
		got, err := io.ReadAll(limitHeaders(conn, &exceeded))
		if exceeded.Load() != over || (err != nil) != over {
			t.Fatalf("exceeded is %v with %v; want %v", exceeded.Load(), err, over)
		}
		if !over && (!bytes.Equal(got, sent.Bytes()) || conn.deadline.IsZero() != (block == 0)) {
			t.Errorf("read %d of %d bytes; the deadline is %v with %d bytes of a block open", len(got), sent.Len(), conn.deadline, block)
		}
	})
}

package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// piecemeal is a connection that yields its bytes in pieces of one size.
type piecemeal struct {
	net.Conn
	source   io.Reader
	piece    int
	deadline time.Time
}

func (c *piecemeal) Read(p []byte) (int, error) { return c.source.Read(p[:min(len(p), c.piece)]) }
func (c *piecemeal) SetReadDeadline(t time.Time) error {
	c.deadline = t
	return nil
}
func (c *piecemeal) Close() error { return nil }

// Each byte of the plan is a frame: its low bits say which kind, and the rest how many fields it has.
func FuzzHeaderLimiter(f *testing.F) {
	f.Add([]byte{0, 1, 0xfe, 0xfc, 0xfc, 0xfc}, uint16(0))
	f.Add([]byte{0xfd, 0xfd, 0xfc}, uint16(4095))
	f.Add([]byte{0xfc, 0xfe, 0xfe, 0xfe, 5}, uint16(6))
	f.Fuzz(func(t *testing.T, plan []byte, piece uint16) {
		sent := bytes.NewBufferString(http2.ClientPreface)
		fragment := new(bytes.Buffer)
		framer := http2.NewFramer(sent, nil)
		encoder := hpack.NewEncoder(fragment)
		var block int
		var open, over bool
		for _, step := range plan[:min(len(plan), 16)] {
			var err error
			if !open && step&2 != 0 {
				if err := framer.WriteData(1, false, bytes.Repeat([]byte{frameHeaders}, int(step))); err != nil {
					t.Fatal(err)
				}
				continue
			}
			fragment.Reset()
			for i := range step >> 2 {
				field := hpack.HeaderField{Name: "filler", Value: strings.Repeat("x", 1000), Sensitive: i%8 == 0}
				block += int(field.Size())
				err = errors.Join(err, encoder.WriteField(field))
			}
			ends := step&1 == 0
			if open {
				err = errors.Join(err, framer.WriteContinuation(1, ends, fragment.Bytes()))
			} else {
				err = errors.Join(err, framer.WriteHeaders(http2.HeadersFrameParam{
					StreamID: 1, BlockFragment: fragment.Bytes(), EndHeaders: ends,
					PadLength: step & 12, Priority: http2.PriorityParam{Weight: step & 16},
				}))
			}
			if err != nil {
				t.Fatal(err)
			}
			over = over || block > maxHead
			open = !ends
			if ends {
				block = 0
			}
		}
		conn := &piecemeal{source: bytes.NewReader(sent.Bytes()), piece: int(piece) + 1}
		limiter := limitHeaders(conn)
		got, err := io.ReadAll(limiter)
		if limiter.overLimit.Load() != over || (err != nil) != over {
			t.Fatalf("overLimit is %v with %v; want %v", limiter.overLimit.Load(), err, over)
		}
		if !over && (!bytes.Equal(got, sent.Bytes()) || conn.deadline.IsZero() == open) {
			t.Errorf("read %d of %d bytes; the deadline is %v, and a block is open: %v", len(got), sent.Len(), conn.deadline, open)
		}
	})
}

func FuzzHeaderLimiterTakesAnyBytes(f *testing.F) {
	f.Add("\x00\x00\x01\x01\x0c\x00\x00\x00\x01\xff") // more padding than payload
	f.Add("\x00\x00\x02\x01\x24\x00\x00\x00\x01ab")   // too short for its priority
	f.Add("\xff\xff\xff\x09\x00\x00\x00\x00\x01")     // the longest frame
	f.Add("\x00")
	f.Fuzz(func(t *testing.T, frames string) {
		limiter := limitHeaders(&piecemeal{source: strings.NewReader(preface + frames), piece: 7})
		got, err := io.ReadAll(limiter)
		if limiter.invalid.Load() != (err != nil) || err == nil && string(got) != preface+frames || len(limiter.frame) > maxHead {
			t.Errorf("read %q, %v", got, err)
		}
	})
}

package session

import (
	"encoding/binary"
	"io"
	"sync/atomic"
)

// maxToolPackets bounds what all of a run's tools add to its capture.
const maxToolPackets = 50_000

// captureBlocks lets several gateways write one pcapng file. It passes on only
// whole blocks, so that they do not mix.
type captureBlocks struct {
	file io.Writer
	// packets is set for a tool's gateway. That one adds only packets, under the headers of the run's.
	packets *atomic.Int64
	partial []byte
}

func (c *captureBlocks) Write(data []byte) (int, error) {
	// A block starts with its kind and its size.
	const headerSize, packetKind = 8, 6
	c.partial = append(c.partial, data...)
	var whole []byte
	for len(c.partial) >= headerSize {
		kind, size := binary.LittleEndian.Uint32(c.partial), int(binary.LittleEndian.Uint32(c.partial[4:]))
		if len(c.partial) < size {
			break
		}
		if c.packets == nil || kind == packetKind && c.packets.Add(1) <= maxToolPackets {
			whole = append(whole, c.partial[:size]...)
		}
		c.partial = c.partial[size:]
	}
	if len(whole) == 0 {
		return len(data), nil
	}
	_, err := c.file.Write(whole)
	return len(data), err
}

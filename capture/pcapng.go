package capture

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"time"
)

// gopacket can write this format too, and a test holds this file to its output.
// But it takes about 1 ms to initialise, in each of the three processes of a run.

// The numbers of the pcapng format that are used here.
const (
	blockSection   = 0x0a0d0d0a
	blockInterface = 1
	blockPacket    = 6

	optionEnd            = 0
	optionInterfaceName  = 2
	optionApplication    = 4
	optionTimeResolution = 9

	byteOrderMark = 0x1a2b3c4d
	linkTypeRawIP = 101
	nanoseconds   = 9 // as a negative power of ten
)

// pcapngWriter writes a capture file with one interface. It is buffered, and
// keeps the first error for Flush.
type pcapngWriter struct {
	*bufio.Writer
}

func newPcapngWriter(out io.Writer) pcapngWriter {
	const version, unknownLength = 1, math.MaxUint32
	w := pcapngWriter{bufio.NewWriter(out)}
	section := words(byteOrderMark, version, unknownLength, unknownLength)
	w.writeBlock(blockSection, section, option(optionApplication, []byte("postern")), option(optionEnd, nil))
	link := words(linkTypeRawIP, snapLength)
	name := option(optionInterfaceName, []byte("refused"))
	w.writeBlock(blockInterface, link, name, option(optionTimeResolution, []byte{nanoseconds}), option(optionEnd, nil))
	return w
}

// writePacket writes the start of a packet that had length bytes on the wire.
func (w pcapngWriter) writePacket(at time.Time, start []byte, length int) {
	const onlyInterface = 0
	nanos := at.UnixNano()
	header := words(onlyInterface, uint32(nanos>>32), uint32(nanos), uint32(len(start)), uint32(length))
	w.writeBlock(blockPacket, header, padded(start))
}

// writeBlock frames a body with its kind, and with the block's size on both sides.
func (w pcapngWriter) writeBlock(kind uint32, parts ...[]byte) {
	const frameSize = 3 * 4
	body := slices.Concat(parts...)
	size := uint32(frameSize + len(body))
	_, _ = w.Write(slices.Concat(words(kind, size), body, words(size)))
}

func option(code uint32, value []byte) []byte {
	return append(words(code|uint32(len(value))<<16), padded(value)...)
}

// words encodes 32-bit fields. Of two 16-bit fields in one word, the first is the lower half.
func words(values ...uint32) []byte {
	var encoded []byte
	for _, value := range values {
		encoded = binary.LittleEndian.AppendUint32(encoded, value)
	}
	return encoded
}

// padded returns a copy of data that fills whole words.
func padded(data []byte) []byte {
	whole := make([]byte, (len(data)+3)/4*4)
	copy(whole, data)
	return whole
}

package patch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A binary change is the new and then the old content, each deflated and
// written in lines of base 85 that start with a letter for their length.
const (
	binaryMark = "GIT binary patch\n"
	lengths    = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	digits     = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
)

var errBinary = errors.New("damaged binary data")

func (w *Writer) appendLiteral(text, content []byte) []byte {
	text = fmt.Appendf(text, "literal %d\n", len(content))
	for line := range slices.Chunk(w.deflate(content), len(lengths)) {
		text = append(text, lengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			text = appendBase85(text, group)
		}
		text = append(text, '\n')
	}
	return append(text, '\n')
}

func (w *Writer) deflate(content []byte) []byte {
	if w.deflater == nil {
		w.deflater, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	}
	var deflated bytes.Buffer
	w.deflater.Reset(&deflated)
	_, _ = w.deflater.Write(content) // a Buffer takes everything
	w.deflater.Close()
	return deflated.Bytes()
}

// appendBase85 adds five digits for a group of up to four bytes.
func appendBase85(text, group []byte) []byte {
	var padded [4]byte
	copy(padded[:], group)
	value := binary.BigEndian.Uint32(padded[:])
	var encoded [5]byte
	for i := len(encoded) - 1; i >= 0; i-- {
		encoded[i] = digits[value%85]
		value /= 85
	}
	return append(text, encoded[:]...)
}

// appendDecoded adds the bytes of one line, which has no line break.
func appendDecoded(deflated []byte, line string) ([]byte, error) {
	length := strings.IndexByte(lengths, line[0]) + 1
	if length == 0 || len(line)-1 != (length+3)/4*5 {
		return nil, errBinary
	}
	end := len(deflated) + length
	for rest := line[1:]; rest != ""; rest = rest[5:] {
		var value uint32
		for _, c := range []byte(rest[:5]) {
			digit := strings.IndexByte(digits, c)
			if digit < 0 {
				return nil, errBinary
			}
			value = value*85 + uint32(digit)
		}
		deflated = binary.BigEndian.AppendUint32(deflated, value)
	}
	return deflated[:end], nil
}

func inflate(deflated []byte) ([]byte, error) {
	inflater, err := zlib.NewReader(bytes.NewReader(deflated))
	if err != nil {
		return nil, errBinary
	}
	content, err := io.ReadAll(io.LimitReader(inflater, MaxFileSize+1))
	if err != nil || len(content) > MaxFileSize {
		return nil, errBinary
	}
	return content, nil
}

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
	"sync"
)

// A binary change is the new and then the old content, each deflated and
// written in lines of base 85 that start with a letter for their length.
const (
	binaryMark = "GIT binary patch\n"
	lengths    = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	digits     = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
)

var errBinary = errors.New("damaged binary data")

// deflaters are kept because each takes a megabyte to make.
var deflaters = sync.Pool{New: func() any {
	deflater, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	return deflater
}}

func appendLiteral(text, content []byte) []byte {
	var deflated bytes.Buffer
	deflater, _ := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(deflater)
	deflater.Reset(&deflated)
	_, _ = deflater.Write(content) // a Buffer takes everything
	deflater.Close()
	text = fmt.Appendf(text, "literal %d\n", len(content))
	for line := range slices.Chunk(deflated.Bytes(), len(lengths)) {
		text = append(text, lengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			var padded [4]byte
			copy(padded[:], group)
			var encoded [5]byte
			for i, value := 4, binary.BigEndian.Uint32(padded[:]); i >= 0; i, value = i-1, value/85 {
				encoded[i] = digits[value%85]
			}
			text = append(text, encoded[:]...)
		}
		text = append(text, '\n')
	}
	return append(text, '\n')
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

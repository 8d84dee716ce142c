package ignore

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
)

// trackedPaths returns the paths in a git folder's index, or none if it is unreadable.
func trackedPaths(read Reader, gitDir string) map[string]bool {
	tracked := make(map[string]bool)
	for _, idSize := range []int{sha1.Size, sha256.Size} {
		paths, extensions, ok := parseIndex(read(gitDir+"/index"), idSize)
		if !ok {
			continue
		}
		// A split index names, in its first extension, the file with most of its entries.
		if link, isSplit := bytes.CutPrefix(extensions, []byte("link")); isSplit && len(link) >= 4+idSize {
			shared, _, _ := parseIndex(read(gitDir+"/sharedindex."+hex.EncodeToString(link[4:4+idSize])), idSize)
			paths = slices.Concat(paths, shared)
		}
		for _, path := range paths {
			tracked[path] = true
		}
		break
	}
	return tracked
}

// parseIndex reads versions 2 to 4 of the format that gitformat-index(5) describes.
func parseIndex(data []byte, idSize int) (paths []string, extensions []byte, ok bool) {
	const (
		headerSize, statSize = 12, 40
		extended, lengthMask = 0x4000, 0xfff
		maxPathBytes         = 256 << 20 // version 4 can expand a hundredfold
	)
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return nil, nil, false
	}
	compressed, count := binary.BigEndian.Uint32(data[4:]) == 4, binary.BigEndian.Uint32(data[8:])
	data = data[headerSize:]
	path, total := "", 0
	for range count {
		at := statSize + idSize + 2
		if len(data) < at+2 {
			return nil, nil, false
		}
		flags := binary.BigEndian.Uint16(data[at-2:])
		if flags&extended != 0 {
			at += 2
		}
		dropped := len(path)
		if compressed {
			dropped, at = varint(data, at)
		}
		length := bytes.IndexByte(data[at:], 0)
		if length < 0 || dropped > len(path) {
			return nil, nil, false
		}
		path = path[:len(path)-dropped] + string(data[at:at+length])
		if at += length + 1; !compressed {
			at = (at + 7) &^ 7
		}
		if total += len(path); at > len(data) || total > maxPathBytes || min(len(path), lengthMask) != int(flags&lengthMask) {
			return nil, nil, false
		}
		paths, data = append(paths, path), data[at:]
	}
	return paths, data, true
}

// varint reads git's offset encoding, as far as a path's length needs it.
func varint(data []byte, at int) (value, next int) {
	for next = at; next < min(len(data), at+3); next++ {
		if value |= int(data[next] & 0x7f); data[next] < 0x80 {
			return value, next + 1
		}
		value = (value + 1) << 7
	}
	return value, next
}

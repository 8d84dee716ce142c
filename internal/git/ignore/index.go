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
	// The index does not say how long its object ids are. With the wrong size it does not parse.
	for _, idSize := range []int{sha1.Size, sha256.Size} {
		paths, extensions, ok := parseIndex(read(gitDir+"/index"), idSize)
		if !ok {
			continue
		}
		if name := sharedIndexName(extensions, idSize); name != "" {
			shared, _, _ := parseIndex(read(gitDir+"/"+name), idSize)
			paths = slices.Concat(paths, shared)
		}
		for _, path := range paths {
			tracked[path] = true
		}
		break
	}
	return tracked
}

// sharedIndexName returns the file that holds most entries of a split index, or "".
func sharedIndexName(extensions []byte, idSize int) string {
	const sizeField = 4
	link, isSplit := bytes.CutPrefix(extensions, []byte("link"))
	if !isSplit || len(link) < sizeField+idSize {
		return ""
	}
	return "sharedindex." + hex.EncodeToString(link[sizeField:sizeField+idSize])
}

// parseIndex reads versions 2 to 4 of the format that gitformat-index(5) describes.
func parseIndex(data []byte, idSize int) (paths []string, extensions []byte, ok bool) {
	const (
		headerSize   = 12
		maxPathBytes = 256 << 20 // version 4 can expand a hundredfold
	)
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return nil, nil, false
	}
	version := binary.BigEndian.Uint32(data[4:])
	count := binary.BigEndian.Uint32(data[8:])
	entries := entryReader{rest: data[headerSize:], idSize: idSize, compressed: version == 4}
	pathBytes := 0
	for range count {
		if !entries.next() {
			return nil, nil, false
		}
		pathBytes += len(entries.path)
		if pathBytes > maxPathBytes {
			return nil, nil, false
		}
		paths = append(paths, entries.path)
	}
	return paths, entries.rest, true
}

type entryReader struct {
	rest   []byte
	idSize int
	// compressed entries hold how much to drop from the end of the previous path, and what to add.
	compressed bool
	path       string // of the latest entry
}

// next reads one entry, and reports whether it was well formed.
func (r *entryReader) next() bool {
	const (
		statSize, flagsSize = 40, 2
		hasMoreFlags        = 0x4000
		lengthMask          = 0xfff
	)
	at := statSize + r.idSize
	if len(r.rest) < at+2*flagsSize {
		return false
	}
	flags := binary.BigEndian.Uint16(r.rest[at:])
	at += flagsSize
	if flags&hasMoreFlags != 0 {
		at += flagsSize
	}
	dropped := len(r.path)
	if r.compressed {
		dropped, at = varint(r.rest, at)
	}
	added, _, isEnded := bytes.Cut(r.rest[at:], []byte{0})
	if !isEnded || dropped > len(r.path) {
		return false
	}
	r.path = r.path[:len(r.path)-dropped] + string(added)
	at += len(added) + 1
	if !r.compressed {
		at = (at + 7) &^ 7 // the entry is padded to a multiple of 8 bytes
	}
	if at > len(r.rest) || min(len(r.path), lengthMask) != int(flags&lengthMask) {
		return false
	}
	r.rest = r.rest[at:]
	return true
}

// varint reads git's offset encoding, as far as a path's length needs it.
func varint(data []byte, at int) (value, next int) {
	for next = at; next < min(len(data), at+3); next++ {
		value |= int(data[next] & 0x7f)
		if data[next] < 0x80 {
			return value, next + 1
		}
		value = (value + 1) << 7
	}
	return value, next
}

package activity

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// blockSize divides every page size, so a block can be read either whole or not at all.
const blockSize = 4096

// memory reads a process that waits in a system call. Another of its threads may be changing what is read.
type memory struct {
	read   func(block []byte, address uint64) (int, error)
	blocks map[uint64][]byte
}

// memoryOf takes a pid as the supervisor sees it. Unlike /proc/PID/mem, it works for a process that is not dumpable.
func memoryOf(hostPID int) *memory {
	return &memory{read: func(block []byte, address uint64) (int, error) {
		local := unix.Iovec{Base: &block[0], Len: blockSize}
		return unix.ProcessVMReadv(hostPID, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: blockSize}}, 0)
	}}
}

// memoryIn reads an open /proc/PID/mem.
func memoryIn(fd int) *memory {
	return &memory{read: func(block []byte, address uint64) (int, error) { return unix.Pread(fd, block, int64(address)) }}
}

// from returns the bytes from an address to the end of its block, or none.
func (m *memory) from(address uint64) []byte {
	const tagBits = 0xff << 56 // arm64 lets a program keep a tag there
	address &^= tagBits
	offset := address % blockSize
	block, isRead := m.blocks[address-offset]
	if !isRead {
		block = make([]byte, blockSize)
		if size, _ := m.read(block, address-offset); size != blockSize {
			return nil
		}
		if m.blocks == nil {
			m.blocks = make(map[uint64][]byte)
		}
		m.blocks[address-offset] = block
	}
	return block[offset:]
}

// text returns up to limit bytes of a C string.
func (m *memory) text(address uint64, limit int) string {
	var text []byte
	for len(text) < limit {
		part, _, ends := bytes.Cut(m.from(address+uint64(len(text))), []byte{0})
		text = append(text, part...)
		if ends || len(part) == 0 {
			break
		}
	}
	return string(text[:min(len(text), limit)])
}

// pointer reads one of size bytes, which need not be aligned. It is 0 if it cannot be read.
func (m *memory) pointer(address uint64, size int) uint64 {
	var value [8]byte
	if copied := copy(value[:size], m.from(address)); copied < size {
		copy(value[copied:size], m.from(address+uint64(copied)))
	}
	return binary.LittleEndian.Uint64(value[:])
}

// arguments returns an argv, as far as it fits in limit bytes.
func (m *memory) arguments(address uint64, pointerSize, limit int) []string {
	const maxArguments = 1024
	var args []string
	for ; limit > 0; address += uint64(pointerSize) {
		pointer := m.pointer(address, pointerSize)
		if pointer == 0 {
			break
		}
		if len(args) == maxArguments {
			return append(args, "...")
		}
		arg := m.text(pointer, limit)
		args = append(args, arg)
		limit -= len(arg) + 1
		if limit <= 0 {
			return append(args, "...")
		}
	}
	return args
}

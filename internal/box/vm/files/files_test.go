package files

import (
	"bytes"
	"encoding/binary"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// client asks a file system as a guest's kernel would.
type client struct {
	fuse.RawFileSystem
	t   *testing.T
	dir string
}

func newClient(t *testing.T, forRoot bool) client {
	t.Helper()
	dir := t.TempDir()
	return client{newFileSystem(dir, forRoot), t, dir}
}

func (c client) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c client) ok(status fuse.Status) {
	c.t.Helper()
	if !status.Ok() {
		c.t.Fatal(status)
	}
}

func (c client) path(name string) string { return filepath.Join(c.dir, name) }

func (c client) write(name, content string) {
	c.t.Helper()
	c.must(os.WriteFile(c.path(name), []byte(content), 0o644))
}

func on(node uint64) fuse.InHeader { return fuse.InHeader{NodeId: node} }

func (c client) lookup(name string) (entry fuse.EntryOut) {
	c.t.Helper()
	c.ok(c.Lookup(nil, new(on(fuse.FUSE_ROOT_ID)), name, &entry))
	return entry
}

func (c client) open(node uint64, flags int) fuse.OpenOut {
	c.t.Helper()
	var out fuse.OpenOut
	c.ok(c.Open(nil, &fuse.OpenIn{InHeader: on(node), Flags: uint32(flags)}, &out))
	return out
}

func TestAReplacedFileIsStale(t *testing.T) {
	c := newClient(t, false)
	c.write("index", "old")
	old := c.lookup("index")
	c.write("index.lock", "much newer")
	c.must(os.Rename(c.path("index.lock"), c.path("index")))
	if status := c.Open(nil, &fuse.OpenIn{InHeader: on(old.NodeId)}, new(fuse.OpenOut)); status != fuse.Status(unix.ESTALE) {
		t.Errorf("the old node opens with %v", status)
	}
	c.open(c.lookup("index").NodeId, unix.O_RDONLY)
}

func TestTheCacheLastsUntilAChange(t *testing.T) {
	c := newClient(t, false)
	c.write("file", "old")
	node := c.lookup("file").NodeId
	keeps := func() bool { return c.open(node, unix.O_RDONLY).OpenFlags&fuse.FOPEN_KEEP_CACHE != 0 }
	keeps()
	if !keeps() {
		t.Error("the cache of an unchanged file is dropped")
	}
	c.write("file", "newer")
	if keeps() {
		t.Error("the cache of a changed file is kept")
	}
}

func TestAppendingKeepsWhatTheHostAdded(t *testing.T) {
	const execFlag = 0x20 // An overlay passes it on, with O_NOATIME.
	for _, access := range []int{unix.O_WRONLY, unix.O_RDWR} {
		c := newClient(t, false)
		c.write("log", "")
		node := c.lookup("log").NodeId
		flags := access | unix.O_APPEND | unix.O_NOATIME | execFlag
		write := fuse.WriteIn{InHeader: on(node), Fh: c.open(node, flags).Fh, Flags: uint32(flags)}
		c.write("log", "host\n")
		_, status := c.Writev(nil, &write, [][]byte{[]byte("gue"), []byte("st\n")})
		c.ok(status)
		write.WriteFlags = fuse.WRITE_CACHE // as for a mapped page
		_, status = c.Writev(nil, &write, [][]byte{[]byte("H")})
		c.ok(status)
		if content, _ := os.ReadFile(c.path("log")); string(content) != "Host\nguest\n" {
			t.Errorf("with the flags %#x, the file holds %q", flags, content)
		}
	}
}

func TestAFolderKeepsItsNodeAndSharesNoNumber(t *testing.T) {
	c := newClient(t, false)
	c.must(os.Mkdir(c.path("a"), 0o755))
	first := c.lookup("a")
	c.must(os.Rename(c.path("a"), c.path("b")))
	c.must(os.Mkdir(c.path("a"), 0o755))
	a, b := c.lookup("a"), c.lookup("b")
	if a.NodeId != first.NodeId || b.NodeId == a.NodeId || b.Ino == a.Ino || b.Ino >= 1<<53 {
		t.Errorf("at first %v, and then %v and %v", &first, &a, &b)
	}
}

func TestARemovedFileCanBeChanged(t *testing.T) {
	c := newClient(t, false)
	c.write("file", "")
	node := c.lookup("file").NodeId
	c.open(node, unix.O_RDWR)
	c.ok(c.Unlink(nil, new(on(fuse.FUSE_ROOT_ID)), "file"))
	var out fuse.AttrOut
	c.ok(c.SetAttr(nil, &fuse.SetAttrIn{SetAttrInCommon: fuse.SetAttrInCommon{InHeader: on(node), Valid: fuse.FATTR_MODE}}, &out))
	if out.Mode != unix.S_IFREG {
		t.Errorf("its mode is %o", out.Mode)
	}
}

func TestRootOwnsEverythingAndGivesNothingAway(t *testing.T) {
	c := newClient(t, true)
	c.write("file", "")
	change := fuse.SetAttrInCommon{InHeader: on(c.lookup("file").NodeId), Valid: fuse.FATTR_UID, Owner: fuse.Owner{Uid: 77}}
	var out fuse.AttrOut
	c.ok(c.SetAttr(nil, &fuse.SetAttrIn{SetAttrInCommon: change}, &out))
	var info unix.Stat_t
	c.must(unix.Stat(c.path("file"), &info))
	if out.Owner != (fuse.Owner{}) || int(info.Uid) != os.Geteuid() {
		t.Errorf("the guest sees %v, and the host %d", out.Owner, info.Uid)
	}
}

func TestNoIoctlReachesTheHost(t *testing.T) {
	c := newClient(t, false)
	c.write("file", "content")
	node := c.lookup("file").NodeId
	request := &fuse.IoctlIn{InHeader: on(node), Fh: c.open(node, unix.O_RDONLY).Fh, Cmd: unix.TIOCINQ}
	if status := c.Ioctl(nil, request, nil, new(fuse.IoctlOut), nil); status != fuse.Status(unix.ENOTTY) {
		t.Errorf("the answer is %v", status)
	}
}

// Some numbers of the FUSE protocol.
const (
	opLookup, opGetattr, opSymlink, opMknod, opMkdir, opOpen, opRead = 1, 3, 6, 8, 9, 14, 15
	opInit, opSetLockWait, opFallocate, opCopyFileRange              = 26, 33, 43, 47

	requestHeader, replyHeader = 40, 16
	unique                     = 7
)

func request(opcode uint8, node uint64, body []byte) [][]byte {
	header := fuse.InHeader{Length: uint32(requestHeader + len(body)), Opcode: uint32(opcode), Unique: unique, NodeId: node}
	encoded, _ := binary.Append(nil, binary.NativeEndian, header)
	return [][]byte{encoded, body}
}

// FuzzRequest holds that any request gets a well-formed reply or none, and that the server goes on.
func FuzzRequest(f *testing.F) {
	f.Add(uint8(opLookup), uint8(1), []byte("file\x00"))
	f.Add(uint8(opLookup), uint8(9), []byte("unended"))
	f.Add(uint8(opMkdir), uint8(1), []byte("\xed\x01\x00\x00\x00\x00\x00\x00new\x00"))
	f.Add(uint8(opOpen), uint8(2), make([]byte, 8))
	f.Add(uint8(opRead), uint8(2), bytes.Repeat([]byte{0xff}, 40))
	f.Add(uint8(opInit), uint8(0), []byte{7})
	log.SetOutput(io.Discard)
	f.Fuzz(func(t *testing.T, opcode, node uint8, body []byte) {
		// This server has no box. So it gets no way out of the test's folder, and nothing that waits or fills a disk.
		body = bytes.ReplaceAll(body, []byte("/"), []byte("_"))
		body = bytes.ReplaceAll(body, []byte(".."), []byte("._"))
		if slices.Contains([]uint8{opSymlink, opMknod, opSetLockWait, opFallocate, opCopyFileRange}, opcode) {
			opcode = opLookup
		}
		c := newClient(t, false)
		t.Cleanup(func() { _ = os.Chmod(c.dir, 0o700) })
		c.write("file", "content")
		file := c.lookup("file").NodeId
		c.open(file, unix.O_RDWR)
		server := fuse.NewProtocolServer(c.RawFileSystem, mountOptions())

		reply := make([]byte, 1<<16)
		size, _ := server.HandleRequest(request(opcode, uint64(node), body), [][]byte{reply})
		isWhole := size >= replyHeader && int(binary.NativeEndian.Uint32(reply)) == size && binary.NativeEndian.Uint64(reply[8:]) == unique
		if size != 0 && !isWhole {
			t.Errorf("a reply of %d bytes starts with % x", size, reply[:replyHeader])
		}
		size, _ = server.HandleRequest(request(opGetattr, fuse.FUSE_ROOT_ID, make([]byte, 16)), [][]byte{reply})
		if size < replyHeader {
			t.Errorf("the next request gets %d bytes", size)
		}
	})
}

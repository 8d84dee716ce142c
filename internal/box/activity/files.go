package activity

import (
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

// The names at the top of the file system.
const (
	// HomeLayer is the lower layer of the box's home. See home.go.
	HomeLayer = "home"
	// coversName holds what the hidden paths show. See covers.go.
	coversName = "covers"
)

type nodeKind int

const (
	top nodeKind = iota
	homeFolder
	phantom
	coverPrefix
	cover
)

type node struct {
	kind nodeKind
	mode uint32
	// path is relative to the home for a homeFolder, and whole for a cover.
	path string
}

// fileServer answers one request at a time. Only the helper and the layout can add to its nodes.
type fileServer struct {
	fuse.RawFileSystem
	recorder *Recorder
	// helper is the helper's /proc. The requests name their threads by its pids.
	helper procDir
	// furniture holds the paths that Postern puts in the home, relative to it.
	furniture []string
	standing  []string // see standingFolders
	started   time.Time
	nodes     []node // by id
	ids       map[node]uint64
}

// ServeFiles takes over a mounted FUSE device and the helper's /proc, and answers until the file system is gone.
// furniture holds the paths that Postern puts in the box.
func (r *Recorder) ServeFiles(device, helperProc *os.File, furniture map[string]bool) {
	s := &fileServer{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		recorder:      r,
		helper:        procDir{helperProc},
		standing:      standingFolders(r.Home),
		started:       time.Now(),
		nodes:         []node{fuse.FUSE_ROOT_ID: {kind: top, mode: unix.S_IFDIR | 0o755}},
		ids:           make(map[node]uint64),
	}
	for whole := range furniture {
		if name, isInHome := strings.CutPrefix(whole, r.Home+"/"); isInHome {
			s.furniture = append(s.furniture, name)
		}
	}
	go func() {
		defer helperProc.Close()
		// Once the device is closed, the task's requests fail instead of waiting.
		if err := s.serve(device); err != nil {
			r.Warn("cannot serve the box's home and hidden paths: %v; --trace=false does without that", err)
		}
	}()
}

func (s *fileServer) serve(device *os.File) error {
	protocol := fuse.NewProtocolServer(s, &fuse.MountOptions{
		MaxWrite:           maxTransfer,
		DisableReadDirPlus: true,
		Logger:             log.New(io.Discard, "", 0),
	})
	return serveDevice(device, func(request, reply []byte) int {
		size, _ := protocol.HandleRequest([][]byte{request}, [][]byte{reply}) // the kernel sends no malformed one
		return size
	})
}

// forever is how long the kernel may remember a node.
const forever = 100 * 365 * 24 * time.Hour

func (s *fileServer) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	found, status := s.lookUp(s.nodes[in.NodeId], name, int(in.Pid))
	if !status.Ok() {
		return status
	}
	out.NodeId = s.idOf(found)
	out.Attr = s.attributes(out.NodeId)
	out.SetAttrTimeout(forever)
	if found.kind != phantom {
		out.SetEntryTimeout(forever)
	}
	return fuse.OK
}

func (s *fileServer) idOf(n node) uint64 {
	if s.ids[n] == 0 {
		s.ids[n] = uint64(len(s.nodes))
		s.nodes = append(s.nodes, n)
	}
	return s.ids[n]
}

func (s *fileServer) lookUp(parent node, name string, thread int) (node, fuse.Status) {
	switch {
	case parent.kind == top && name == HomeLayer:
		return folderInHome(""), fuse.OK
	case parent.kind == top && name == coversName:
		return node{kind: coverPrefix, mode: unix.S_IFDIR | 0o755}, fuse.OK
	case parent.kind == homeFolder:
		return s.lookUpInHome(parent, name, thread)
	case parent.kind == coverPrefix:
		return coverNamed(parent, name)
	case parent.kind == cover:
		return node{}, s.lookUpInCover(parent, name, thread)
	}
	return node{}, fuse.ENOENT
}

func (s *fileServer) attributes(id uint64) fuse.Attr {
	attributes := fuse.Attr{Ino: id, Mode: s.nodes[id].mode, Nlink: 1}
	attributes.SetTimes(&s.started, &s.started, &s.started)
	if attributes.IsDir() {
		attributes.Nlink = 2
	}
	if s.nodes[id].kind == phantom {
		attributes.Size = 1 // an overlay would ask whether an empty file is a whiteout
	}
	return attributes
}

func (s *fileServer) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.Attr = s.attributes(in.NodeId)
	out.SetTimeout(forever)
	return fuse.OK
}

func (s *fileServer) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: blockSize, Frsize: blockSize, NameLen: unix.NAME_MAX}
	return fuse.OK
}

// ReadDir lists every folder as empty, but for the home's standing folders.
func (s *fileServer) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	if in.Offset > 0 {
		return fuse.OK
	}
	out.AddDirEntry(fuse.DirEntry{Name: ".", Mode: unix.S_IFDIR, Ino: in.NodeId})
	out.AddDirEntry(fuse.DirEntry{Name: "..", Mode: unix.S_IFDIR, Ino: in.NodeId})
	if s.nodes[in.NodeId] == folderInHome("") {
		for _, name := range s.standing {
			out.AddDirEntry(fuse.DirEntry{Name: name, Mode: unix.S_IFDIR, Ino: s.idOf(folderInHome(name))})
		}
	}
	return fuse.OK
}

func (s *fileServer) Read(<-chan struct{}, *fuse.ReadIn, []byte) (fuse.ReadResult, fuse.Status) {
	return fuse.ReadResultData(nil), fuse.OK
}

func (s *fileServer) ListXAttr(<-chan struct{}, *fuse.InHeader, []byte) (uint32, fuse.Status) {
	return 0, fuse.OK
}

// noteAttempt records that a thread went for a path. If that is no credential's, it counts only if it is hidden.
func (s *fileServer) noteAttempt(thread int, whole string, isHidden bool) {
	r := s.recorder
	var target record.Target
	var readers string
	name, isInHome := strings.CutPrefix(whole, r.Home+"/")
	if isInHome {
		target, readers = classify(name)
		readers += agentReaders(name, r.Env)
	}
	switch {
	case target != "":
		whole = "~/" + name
	case isHidden:
		target = record.HiddenPath
		readers = searchers
	default:
		return
	}
	const initPID = 1
	pid := s.helper.pidInBox(thread, depthFromHelper)
	if pid <= initPID { // Postern's own
		return
	}
	r.mu.Lock()
	box := r.box
	parent := r.running.nearest(box, pid)
	r.mu.Unlock()
	exe := box.readLink(pid, "exe")
	r.Record.Note(record.Activity{
		Kind:     record.FileActivity,
		Tool:     r.tool,
		Parent:   parent,
		Process:  event.Process{PID: pid, Exe: exe},
		Path:     whole,
		Target:   target,
		Expected: slices.ContainsFunc(namesOf(box, pid, exe), func(name string) bool { return matchesAny(readers, name) }),
	})
}

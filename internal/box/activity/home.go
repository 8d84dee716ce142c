package activity

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A credential file is absent from the box, and nothing can be mounted on a name that is
// absent. So the home is an overlay: the real, throwaway home on top, and an empty layer of
// this file system below. The kernel asks that layer only for a name that the home lacks.
//
// An overlay remembers that a name is absent, and would ask no more. It does not remember
// a lookup that failed. So for a caller that only looks, the layer gives a phantom file, and
// fails the overlay's next question about it with ENOENT, which is what the caller gets.
// A caller that may be making the name is told the plain truth, and makes it in the real home.

// phantomQuestion is the attribute that an overlay reads of each file that it finds.
const phantomQuestion = "user.overlay.metacopy"

// standingFolders returns the folders that this layer has from the start. It is never asked about
// the inside of a folder that the task has made, and everyday programs would soon make these.
// Each stands only if the user's own home has it, so mkdir fails in the box only where it fails outside.
func standingFolders(home string) []string {
	return slices.DeleteFunc([]string{".cargo", ".config"}, func(name string) bool {
		info, err := os.Stat(path.Join(home, name))
		return err != nil || !info.IsDir()
	})
}

func folderInHome(name string) node {
	return node{kind: homeFolder, mode: unix.S_IFDIR | 0o755, path: name}
}

func (s *fileServer) lookUpInHome(parent node, name string, thread int) (node, fuse.Status) {
	below := path.Join(parent.path, name)
	if !leadsToCredential(below) || slices.Contains(s.furniture, below) {
		return node{}, fuse.ENOENT
	}
	// A folder that Postern has made is in both layers, so that what it lacks is asked for too.
	isInside := func(furniture string) bool { return strings.HasPrefix(furniture, below+"/") }
	if slices.ContainsFunc(s.furniture, isInside) || slices.Contains(s.standing, below) {
		return folderInHome(below), fuse.OK
	}
	if thread == 0 { // the supervisor, which is outside the helper's PID namespace, and makes folders here for tools
		return node{}, fuse.ENOENT
	}
	why, rest := purposeOf(s.helper, thread, name)
	if why == looking || why == unreadable {
		s.noteAttempt(thread, path.Join(s.recorder.Home, below, rest), false)
	}
	if why == looking || why == passing {
		return node{kind: phantom, mode: unix.S_IFREG}, fuse.OK
	}
	return node{}, fuse.ENOENT
}

func (s *fileServer) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, attribute string, _ []byte) (uint32, fuse.Status) {
	if s.nodes[in.NodeId].kind == phantom && attribute == phantomQuestion {
		return 0, fuse.ENOENT
	}
	return 0, fuse.ENOATTR
}

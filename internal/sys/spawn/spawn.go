// Package spawn starts Postern's binary again, in new namespaces. It imports
// next to nothing, so that it can run before the large libraries initialise.
package spawn

import (
	"os"
	"path"
	"syscall"

	"github.com/postern/postern/internal/sys/cure"
)

// Self runs Postern again under another name, in a new user namespace where
// the given ids are mapped to inside. The files follow its standard error,
// which is /dev/null if nil.
func Self(name string, namespaces uintptr, inside, uid, gid int, stderr *os.File, files ...*os.File) (*os.Process, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	if stderr == nil {
		stderr = null
	}
	return os.StartProcess("/proc/self/exe", []string{name}, &os.ProcAttr{
		Dir: "/", Env: []string{}, Files: append([]*os.File{null, null, stderr}, files...),
		Sys: &syscall.SysProcAttr{
			Setsid:      true, // signals from the terminal are the supervisor's to pass on
			Cloneflags:  syscall.CLONE_NEWUSER | namespaces,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: inside, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: inside, HostID: gid, Size: 1}},
		},
	})
}

// SocketPair returns a Unix stream socket that takes deadlines, and its peer for another process.
func SocketPair() (ours, theirs *os.File, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = syscall.SetNonblock(fds[0], true) // cannot fail on a fresh socket
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "peer"), nil
}

// ActAs runs main and exits, if the process was started under name. It is for
// the command's init functions alone.
func ActAs(name string, main func() error) {
	if path.Base(os.Args[0]) != name {
		return
	}
	if err := main(); err != nil {
		_, _ = os.Stderr.WriteString(cure.Explain(err) + "\n")
		os.Exit(1)
	}
	os.Exit(0)
}

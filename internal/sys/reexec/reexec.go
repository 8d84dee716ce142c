// Package reexec is the one way in which Postern starts its own binary again.
//
// A Go process has threads from its start, so it cannot fork or change its user
// namespace. Work that needs other namespaces therefore runs in a new process,
// whose first argument names the Role that it plays.
package reexec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/postern/postern/internal/sys/cure"
)

// selfPath leads to the running program, even if its file has been replaced since.
const selfPath = "/proc/self/exe"

// roleFlag starts the argument that names a Role.
const roleFlag = "--internal-role="

// Role names a part that the binary plays in place of the command line.
type Role string

// Main is the body of a Role. It gets the arguments that follow the Role's own.
type Main func(args []string) error

// ErrStartedByHand is what a Main returns if it finds that Postern did not start it.
var ErrStartedByHand = errors.New("only Postern starts this process")

// Arg returns the argument that selects the Role. It must be the first.
func (r Role) Arg() string { return roleFlag + string(r) }

// Dispatch plays the Role that the first argument names, and exits. It returns
// if that argument names none of the roles.
func Dispatch(roles map[Role]Main) {
	for role, main := range roles {
		if len(os.Args) < 2 || os.Args[1] != role.Arg() {
			continue
		}
		if err := main(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, cure.Explain(err))
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// Command prepares a new process of this binary. It starts in the root folder,
// with no environment, so that it holds nothing of the user's by accident.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, selfPath, args...)
	cmd.Args[0] = "postern"
	cmd.Dir = "/"
	cmd.Env = []string{}
	cmd.SysProcAttr = new(syscall.SysProcAttr)
	return cmd
}

// OpenSelf opens the running program's file.
func OpenSelf() (*os.File, error) { return os.Open(selfPath) }

// Run runs a Command to its end. If the process fails, the error is what it printed on stderr.
func Run(cmd *exec.Cmd) error {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	err := cmd.Run()
	if err != nil && complaint.Len() > 0 {
		return errors.New(strings.TrimSpace(complaint.String()))
	}
	return err
}

// IDs are a user and a group.
type IDs struct {
	UID, GID int
}

// OwnIDs returns the ids that this process acts with.
func OwnIDs() IDs { return IDs{UID: os.Geteuid(), GID: os.Getegid()} }

// InNewUserNamespace gives a Command a user namespace of its own, in which the
// ids outside appear as the ids inside. No other id is mapped.
func InNewUserNamespace(cmd *exec.Cmd, outside, inside IDs) {
	attributes := cmd.SysProcAttr
	attributes.Cloneflags |= syscall.CLONE_NEWUSER
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: inside.UID, HostID: outside.UID, Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: inside.GID, HostID: outside.GID, Size: 1}}
}

// InUserNamespace has a Command join a user namespace that exists, by way of
// the program nsenter. It adds two files to the Command's ExtraFiles, and the
// caller closes the one that it returns after the start.
func InUserNamespace(cmd *exec.Cmd, nsenter string, namespace *os.File) (program *os.File, err error) {
	// To nsenter, selfPath would mean nsenter. The binary's own path will not do
	// either, since a task may have replaced the file there.
	program, err = OpenSelf()
	if err != nil {
		return nil, err
	}
	prefix := []string{"nsenter", "--user=" + inherit(cmd, namespace), "--preserve-credentials", inherit(cmd, program)}
	cmd.Path = nsenter
	cmd.Args = append(prefix, cmd.Args[1:]...)
	return program, nil
}

// inherit passes a file on, and returns the path by which the new process finds it.
func inherit(cmd *exec.Cmd, file *os.File) string {
	const standardStreams = 3
	fd := standardStreams + len(cmd.ExtraFiles)
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	return "/proc/self/fd/" + strconv.Itoa(fd)
}

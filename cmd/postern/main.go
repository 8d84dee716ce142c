//go:build linux

// Command postern runs a task so that it reaches only the hosts a policy names.
package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kube/cni"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/reexec"
)

// statusBadInput is how a command fails unless it has set failsWith.
const statusBadInput = 2

// exitStatus ends a command with a status and no message.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func main() {
	reexec.Dispatch(roles())
	// A container runtime starts a plugin with no arguments, so only the file's name can select it.
	if filepath.Base(os.Args[0]) == cni.Name {
		cni.Main()
		return
	}
	os.Exit(execute(newRootCommand()))
}

func execute(root *cobra.Command) int {
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	cure.Print(os.Stderr, err)
	if status, err := strconv.Atoi(cmd.Annotations[failureAnnotation]); err == nil {
		return status
	}
	return statusBadInput
}

const failureAnnotation = "failure-status"

// failsWith returns the annotations of a command that exits with status on any error.
func failsWith(status int) map[string]string {
	return map[string]string{failureAnnotation: strconv.Itoa(status)}
}

// outcome turns a tier's result into a command's.
func outcome(status int, err error) error {
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}

package reexec

import "syscall"

// Fork starts a Role under the given process name, for a parent that collects all its children with wait4.
// Such a parent cannot use a Command, because package os starts and waits for a trial child of its own.
func Fork(name string, role Role, attributes *syscall.ProcAttr) error {
	_, err := syscall.ForkExec(selfPath, []string{name, role.Arg()}, attributes)
	return err
}

// IsSelf reports whether a path is the one that Fork and Command execute.
func IsSelf(path string) bool { return path == selfPath }

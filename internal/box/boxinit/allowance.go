package boxinit

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Allowance is what `ulimit`, `nice` and `nohup` have set for a process, and what its children would inherit.
type Allowance struct {
	// Limits are by resource.
	Limits map[int]unix.Rlimit
	Nice   int
	// Ignored are signals. Go can tell only of SIGHUP and SIGINT that they were ignored at its start.
	Ignored []syscall.Signal
}

// inheritedLimits leaves out the limit on processes, which imposeLimits sets for each box.
var inheritedLimits = [...]int{
	unix.RLIMIT_AS, unix.RLIMIT_CORE, unix.RLIMIT_CPU, unix.RLIMIT_DATA, unix.RLIMIT_FSIZE, unix.RLIMIT_MEMLOCK, unix.RLIMIT_NOFILE, unix.RLIMIT_STACK,
}

// OwnAllowance returns the one that this process started with.
func OwnAllowance() (*Allowance, error) {
	// Go has raised the limit on descriptors. It puts the first one back before an exec, even one that fails.
	_ = syscall.Exec("", nil, nil)
	own := &Allowance{Limits: make(map[int]unix.Rlimit)}
	for _, resource := range inheritedLimits {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return nil, os.NewSyscallError("getrlimit", err)
		}
		own.Limits[resource] = limit
	}
	for _, sig := range []syscall.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(sig) {
			own.Ignored = append(own.Ignored, sig)
		}
	}
	const priorityAtNiceZero = 20
	priority, err := unix.Getpriority(unix.PRIO_PROCESS, 0)
	own.Nice = priorityAtNiceZero - priority
	return own, os.NewSyscallError("getpriority", err)
}

// adopt gives init the Allowance for good, as far as its own goes, and then calls fork. a may be nil.
func (a *Allowance) adopt(fork func() error) error {
	if a == nil {
		return fork()
	}
	for _, resource := range inheritedLimits {
		var own unix.Rlimit
		wanted, isSet := a.Limits[resource]
		if !isSet || unix.Getrlimit(resource, &own) != nil {
			continue
		}
		limit := unix.Rlimit{Cur: min(wanted.Cur, own.Max), Max: min(wanted.Max, own.Max)}
		if err := unix.Setrlimit(resource, &limit); err != nil {
			return os.NewSyscallError("setrlimit", err)
		}
	}
	for _, sig := range a.Ignored {
		signal.Ignore(sig)
	}
	runtime.LockOSThread() // each thread has its own priority
	defer runtime.UnlockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, 0, a.Nice) // it fails only if init's own is lower already
	return fork()
}

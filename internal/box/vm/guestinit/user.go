package guestinit

import (
	"errors"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// dropPrivileges changes every thread. The change makes a process undumpable, which boxinit must do itself, a moment later.
func dropPrivileges(uid, gid int) error {
	// The user's other groups all appear as this one, and the host decides what they may do.
	const otherGroups = 65534
	return errors.Join(
		syscall.Setgroups([]int{otherGroups}), syscall.Setgid(gid), syscall.Setuid(uid),
		unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0))
}

// clock takes the host's time to the one thread that keeps the right to set the guest's.
type clock chan time.Time

func startClock(now time.Time) (clock, error) {
	times := make(clock)
	ready := make(chan error)
	go func() {
		runtime.LockOSThread()
		ready <- errors.Join(setTime(now), unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0))
		for later := range times {
			only := [2]unix.CapUserData{{Effective: 1 << unix.CAP_SYS_TIME, Permitted: 1 << unix.CAP_SYS_TIME}}
			if unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &only[0]) == nil {
				_ = setTime(later) // the next heartbeat tries again
			}
		}
	}()
	return times, <-ready
}

// advance catches up with the host, as after its sleep. It never goes back, since the host's time may have been long on its way.
func (c clock) advance(hostTime time.Time) {
	const tolerance = 20 * time.Millisecond
	if time.Until(hostTime) > tolerance {
		c <- hostTime
	}
}

func setTime(now time.Time) error {
	return unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(now.UnixNano())))
}

package cgroup

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Dir returns the folder whose caps the task cannot reach.
func (g *Group) Dir() string { return g.dir }

// Observe reads the caps that the kernel holds, of the kinds that asked has.
func (g *Group) Observe(asked Caps) (Caps, error) {
	var held Caps
	var failures []error
	scan := func(name string, into ...any) {
		if _, err := fmt.Sscan(read(g.dir, name), into...); err != nil {
			failures = append(failures, fmt.Errorf("%s/%s holds no cap: %w", g.dir, name, err))
		}
	}
	if asked.Memory > 0 {
		scan("memory.max", &held.Memory)
	}
	if asked.Processes > 0 {
		scan("pids.max", &held.Processes)
	}
	if asked.CPUs > 0 {
		var quota, period float64
		scan("cpu.max", &quota, &period)
		held.CPUs = quota / period
	}
	return held, errors.Join(failures...)
}

// Hits counts what the caps have done so far.
type Hits struct {
	// Killed are the processes that the kernel killed for memory.
	Killed uint64
	// Refused are the processes and threads that could not be started.
	Refused uint64
}

// Hits reads the kernel's counters. It leaves out what was killed because the whole machine lacked memory.
func (g *Group) Hits() Hits {
	hits := Hits{Refused: g.count("pids.events", "max")}
	if g.count("memory.events", "oom") > 0 {
		hits.Killed = g.count("memory.events", "oom_kill")
	}
	return hits
}

// count looks in both cgroups, since kernels differ in where they count an event.
func (g *Group) count(file, event string) uint64 {
	var most uint64
	for line := range strings.Lines(read(g.dir, file) + "\n" + read(g.leaf(), file)) {
		if text, ok := strings.CutPrefix(strings.TrimSpace(line), event+" "); ok {
			count, _ := strconv.ParseUint(text, 10, 64) // the kernel wrote it
			most = max(most, count)
		}
	}
	return most
}

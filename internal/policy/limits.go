package policy

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"
)

// Limits is the "limits" section: the caps on the task. Zero is no cap.
type Limits struct {
	Memory    Size     `json:"memory,omitempty"`
	Processes uint32   `json:"processes,omitempty"`
	CPUs      float64  `json:"cpus,omitempty"`
	Scratch   Size     `json:"scratch,omitempty"`
	Timeout   Interval `json:"timeout,omitempty"`
}

// Size is a number of bytes.
type Size int64

func (s Size) String() string { return units.BytesSize(float64(s)) }

// LimitFlags holds the flags for Limits as typed. Nil is a flag that was not given.
type LimitFlags struct {
	Memory, Processes, CPUs, Scratch, Timeout []string
}

// limits keeps the first error in firstErr. Of a repeated flag, the last value holds.
func (f LimitFlags) limits(firstErr *error) Limits {
	return Limits{
		Memory:    last(parseFlag(firstErr, "memory", f.Memory, parseSize)),
		Processes: last(parseFlag(firstErr, "processes", f.Processes, parseProcesses)),
		CPUs:      last(parseFlag(firstErr, "cpus", f.CPUs, parseCPUs)),
		Scratch:   last(parseFlag(firstErr, "scratch", f.Scratch, parseSize)),
		Timeout:   last(parseFlag(firstErr, "timeout", f.Timeout, parseTimeout)),
	}
}

func (d *decoder) limits(n *yaml.Node, l *Limits) {
	d.mapping(n, "limits", fields{
		"memory":    one(d, &l.Memory, parseSize),
		"processes": one(d, &l.Processes, parseProcesses),
		"cpus":      one(d, &l.CPUs, parseCPUs),
		"scratch":   one(d, &l.Scratch, parseSize),
		"timeout":   one(d, &l.Timeout, parseTimeout),
	})
}

func (l *Limits) merge(later Limits) {
	l.Memory = cmp.Or(later.Memory, l.Memory)
	l.Processes = cmp.Or(later.Processes, l.Processes)
	l.CPUs = cmp.Or(later.CPUs, l.CPUs)
	l.Scratch = cmp.Or(later.Scratch, l.Scratch)
	l.Timeout = cmp.Or(later.Timeout, l.Timeout)
}

// describe returns a line for each cap that is set.
func (l Limits) describe() []string {
	var lines []string
	add := func(isSet bool, line string) {
		if isSet {
			lines = append(lines, line)
		}
	}
	add(l.Memory > 0, "memory "+l.Memory.String())
	add(l.Processes > 0, "processes "+strconv.FormatUint(uint64(l.Processes), 10))
	add(l.CPUs > 0, "cpus "+strconv.FormatFloat(l.CPUs, 'g', -1, 64))
	add(l.Scratch > 0, "scratch "+l.Scratch.String())
	add(l.Timeout > 0, "timeout "+time.Duration(l.Timeout).String())
	return lines
}

// parseSize counts in powers of 1024, however the unit is spelt. Kubernetes writes 4Gi.
func parseSize(text string) (Size, error) {
	const smallest, largest = 1 << 20, 1 << 60
	text = strings.TrimSuffix(strings.TrimSpace(text), "i")
	size, err := units.RAMInBytes(text)
	if err != nil || size < smallest || size > largest {
		return 0, errors.New("write a size of at least 1M with its unit, such as 512M or 4G")
	}
	return Size(size), nil
}

func parseProcesses(text string) (uint32, error) {
	const most = 1 << 22 // the kernel has no more ids
	count, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil || count == 0 || count > most {
		return 0, errors.New("write a number of processes and threads, such as 512")
	}
	return uint32(count), nil
}

func parseCPUs(text string) (float64, error) {
	const least, most = 0.01, 8192
	count, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err == nil && count >= least && count <= most {
		return count, nil
	}
	return 0, errors.New("write a number of processors, such as 2 or 0.5")
}

func parseTimeout(text string) (Interval, error) {
	duration, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || duration <= 0 {
		return 0, errors.New("write a time with its unit, such as 90s, 30m or 1h30m")
	}
	return Interval(duration), nil
}

package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/sys/safetext"
)

// MaxExecs is how many processes of `postern exec` a record lists. It counts the rest.
const MaxExecs = 1000

// Course is what the user and the caps did to a run while it lasted.
type Course struct {
	Execs     []Exec `json:"execs,omitempty"`
	MoreExecs uint64 `json:"more_execs,omitempty"`
	// Stopped is when `postern stop` asked the run to end.
	Stopped time.Time `json:"stopped,omitzero"`
	// Capped has one entry for each cap that the task ran into.
	Capped []CapHit `json:"capped,omitempty"`
}

// Exec is a process that `postern exec` started in the box.
type Exec struct {
	Command []string  `json:"command"`
	Started time.Time `json:"started"`
	// Finished and ExitStatus are set when it has ended.
	Finished   time.Time `json:"finished,omitzero"`
	ExitStatus *int      `json:"exit_status,omitempty"`
}

// Cap is the name of a cap, which is also its flag and its key under "limits".
type Cap string

// The caps.
const (
	CapMemory    Cap = "memory"
	CapProcesses Cap = "processes"
	CapCPUs      Cap = "cpus"
	CapScratch   Cap = "scratch"
	CapTimeout   Cap = "timeout"
)

// Layer returns the layer of a cap that is in force.
func (c Cap) Layer(detail string) Layer {
	return Layer{Name: string(c) + " cap", Enforced: true, Detail: detail}
}

// CapHit says that the task ran into a cap.
type CapHit struct {
	Cap Cap `json:"cap"`
	// Time is when that was first seen.
	Time time.Time `json:"time"`
	// Count is how many processes were killed or refused. It is 1 for a cap that ends the run.
	Count  uint64 `json:"count"`
	Detail string `json:"detail"`
}

// AddCapHit takes the place of an earlier hit of the same cap, and keeps its time.
func (c *Course) AddCapHit(hit CapHit) {
	i := slices.IndexFunc(c.Capped, func(earlier CapHit) bool { return earlier.Cap == hit.Cap })
	if i < 0 {
		c.Capped = append(c.Capped, hit)
		return
	}
	hit.Time = c.Capped[i].Time
	c.Capped[i] = hit
}

// Step is one line about a Course, for people to read.
type Step struct {
	Label, Text string
}

// Steps words the Course.
func (c Course) Steps() []Step {
	var steps []Step
	add := func(label, text string, at time.Time) {
		steps = append(steps, Step{Label: label, Text: fmt.Sprintf("%s, at %s", text, at.Local().Format(time.DateTime))})
	}
	for _, exec := range c.Execs {
		text := safetext.Command(exec.Command)
		if exec.ExitStatus != nil {
			text += fmt.Sprintf(" (exit status %d)", *exec.ExitStatus)
		}
		add("exec", text, exec.Started)
	}
	if c.MoreExecs > 0 {
		steps = append(steps, Step{Label: "exec", Text: fmt.Sprintf("and %d more", c.MoreExecs)})
	}
	for _, hit := range c.Capped {
		add("capped", hit.Detail, hit.Time)
	}
	if !c.Stopped.IsZero() {
		add("stopped", "with postern stop", c.Stopped)
	}
	return steps
}

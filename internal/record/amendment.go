package record

import (
	"fmt"
	"slices"
	"time"
)

// Amendment is a rule that was added while the task ran.
type Amendment struct {
	Time  time.Time `json:"time"`
	Allow string    `json:"allow"`
	// Tool got the rule as well as the run.
	Tool string `json:"tool,omitempty"`
	// Saved says that the rule was kept for the project's later runs.
	Saved bool `json:"saved,omitempty"`
}

// OpenedPort is a port that was opened while the task ran. Tool and Saved are as in an Amendment.
type OpenedPort struct {
	Time time.Time `json:"time"`
	// Host is the port of the host's localhost.
	Host uint16 `json:"host"`
	// Box is the port that was published there. Without it, the task was let through to Host.
	Box   uint16 `json:"box,omitempty"`
	Tool  string `json:"tool,omitempty"`
	Saved bool   `json:"saved,omitempty"`
}

// Addition is an Amendment or an OpenedPort, in words that are not escaped.
type Addition struct {
	Time time.Time
	Text string
}

// Additions returns all that was granted while the task ran, oldest first.
func (r Run) Additions() []Addition {
	var additions []Addition
	for _, rule := range r.Amendments {
		additions = append(additions, Addition{rule.Time, "allow " + rule.Allow + describeScope(rule.Tool, rule.Saved)})
	}
	for _, port := range r.OpenedPorts {
		text := fmt.Sprintf("host port %d", port.Host)
		if port.Box != 0 {
			text = fmt.Sprintf("publish box port %d as localhost:%d", port.Box, port.Host)
		}
		additions = append(additions, Addition{port.Time, text + describeScope(port.Tool, port.Saved)})
	}
	slices.SortStableFunc(additions, func(a, b Addition) int { return a.Time.Compare(b.Time) })
	return additions
}

func describeScope(tool string, saved bool) string {
	var text string
	if tool != "" {
		text += ", also for the tool " + tool
	}
	if saved {
		text += ", saved for the project"
	}
	return text
}

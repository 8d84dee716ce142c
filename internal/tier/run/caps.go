package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/postern/postern/internal/box/cgroup"
	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/box/terminal"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
)

// hitInterval is how soon the user hears that the task has run into a cap.
const hitInterval = 500 * time.Millisecond

// capLayers observes each cap but the timeout, which is the session's. It is called once, before the task starts.
func (s *site) capLayers() ([]record.Layer, error) {
	kernels, kernelErr := s.caps.layers(s.session.Console)
	scratch, scratchErr := s.startMeter()
	return append(kernels, scratch...), errors.Join(kernelErr, scratchErr)
}

// kernelCaps are the caps on memory, processes and processors. The zero value has none.
type kernelCaps struct {
	asked cgroup.Caps
	group *cgroup.Group

	mu       sync.Mutex
	recorded cgroup.Hits
}

// impose must come before the first box is spawned. A guest has caps of its own size instead.
func (c *kernelCaps) impose(p policy.Policy) (err error) {
	asked := cgroup.Caps{Memory: int64(p.Limits.Memory), Processes: p.Limits.Processes, CPUs: p.Limits.CPUs}
	if asked == (cgroup.Caps{}) || p.Tier == policy.TierVM {
		return nil
	}
	c.asked = asked
	c.group, err = cgroup.Make(asked)
	if err != nil {
		return cure.With(fmt.Errorf("cannot cap the task's memory, processes or cpus: %w", err),
			"Or do without --memory, --processes and --cpus, and their keys under `limits`")
	}
	return nil
}

// lift is for when no box is left.
func (c *kernelCaps) lift() {
	if c.group != nil {
		c.group.Remove()
	}
}

// cgroup returns the value for box.Config, which every box of the run must have.
func (c *kernelCaps) cgroup() *os.File {
	if c.group == nil {
		return nil
	}
	return c.group.Folder
}

// narrow gives the folders that are in memory their shares of the cap, against which their files count.
func (c *kernelCaps) narrow(room headroom.Room) headroom.Room {
	if c.asked.Memory > 0 {
		room.Memory = min(room.Memory, uint64(c.asked.Memory))
	}
	return room
}

// layers reads the caps back from the kernel.
func (c *kernelCaps) layers(console session.Console) ([]record.Layer, error) {
	if c.group == nil {
		return nil, nil
	}
	if c.group.Note != "" {
		console.Say("%s", c.group.Note)
	}
	held, err := c.group.Observe(c.asked)
	if err != nil {
		return nil, err
	}
	var layers []record.Layer
	add := func(isSet bool, name record.Cap, detail string) {
		if isSet {
			layer := name.Layer(detail)
			layer.Items = []string{c.group.Dir()}
			layers = append(layers, layer)
		}
	}
	add(held.Memory > 0, record.CapMemory, policy.Size(held.Memory).String()+", and no swap (cgroup v2)")
	add(held.Processes > 0, record.CapProcesses, fmt.Sprint(held.Processes, " processes and threads (cgroup v2)"))
	add(held.CPUs > 0, record.CapCPUs, fmt.Sprintf("%g times the time of one processor (cgroup v2)", held.CPUs))
	return layers, nil
}

func (c *kernelCaps) hits() cgroup.Hits {
	if c.group == nil {
		return cgroup.Hits{}
	}
	return c.group.Hits()
}

func (c *kernelCaps) memoryHit(killed uint64) record.CapHit {
	detail := fmt.Sprintf("the task reached its --memory cap of %s, and the kernel killed %s", policy.Size(c.asked.Memory), countProcesses(killed))
	return record.CapHit{Cap: record.CapMemory, Count: killed, Detail: detail}
}

func (c *kernelCaps) processesHit(refused uint64) record.CapHit {
	detail := fmt.Sprintf("the task reached its --processes cap of %d, and the kernel refused %s", c.asked.Processes, notice.Count(refused, "fork"))
	return record.CapHit{Cap: record.CapProcesses, Count: refused, Detail: detail}
}

// explainSince names the caps that have been hit since an earlier count. It returns nil if none has.
func (c *kernelCaps) explainSince(before cgroup.Hits) error {
	now := c.hits()
	var causes []error
	if now.Killed > before.Killed {
		causes = append(causes, errors.New(c.memoryHit(now.Killed-before.Killed).Detail))
	}
	if now.Refused > before.Refused {
		causes = append(causes, errors.New(c.processesHit(now.Refused-before.Refused).Detail))
	}
	return errors.Join(causes...)
}

func countProcesses(count uint64) string {
	if count == 1 {
		return "1 process"
	}
	return fmt.Sprint(count, " processes")
}

// record brings the record up to date. It returns the hits of the caps that had none before.
func (c *kernelCaps) record(s *session.Session) (first []record.CapHit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	update := func(before uint64, hit record.CapHit) {
		if hit.Count <= before {
			return
		}
		s.RecordCapHit(hit)
		if before == 0 {
			first = append(first, hit)
		}
	}
	now := c.hits()
	update(c.recorded.Killed, c.memoryHit(now.Killed))
	update(c.recorded.Refused, c.processesHit(now.Refused))
	c.recorded = now
	return first
}

// watch records the hits until ctx ends, and announces the first of each cap. tty may be nil.
func (c *kernelCaps) watch(ctx context.Context, s *session.Session, tty *terminal.Terminal) {
	if c.group == nil {
		return
	}
	defer c.record(s) // the run's summary has the totals
	ticks := time.Tick(hitInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for _, hit := range c.record(s) {
			if tty == nil || s.Console.IsQuiet() {
				s.Console.Say("%s", hit.Detail)
			} else {
				tty.Print("postern: " + hit.Detail + "\n")
			}
		}
	}
}

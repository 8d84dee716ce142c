package guest

import (
	"sync"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/safetext"
)

// A guest can answer as slowly as it likes, so lookups have a budget of time, as they have in a box.
const (
	// The budget grows by one part in budgetShare of the time that passes.
	budgetShare = 4
	maxBudget   = 3 * time.Second
	maxLookup   = time.Second
	maxExe      = 512
	maxPID      = 1 << 22
)

type finder struct {
	// unanswered is full while the guest owes an answer. No further question is put until it has given that.
	unanswered chan struct{}

	mu         sync.Mutex
	budget     time.Duration
	lastRefill time.Time
}

func newFinder() finder {
	return finder{unanswered: make(chan struct{}, 1), budget: maxBudget, lastRefill: time.Now()}
}

// Find is an event.ProcessFinder. What it returns is the guest's claim.
func (c *Client) Find(flow event.Flow) event.Process {
	f := &c.finder
	f.mu.Lock()
	defer f.mu.Unlock()
	start := time.Now()
	f.budget = min(maxBudget, f.budget+start.Sub(f.lastRefill)/budgetShare)
	f.lastRefill = start
	if f.budget <= 0 || len(f.unanswered) > 0 {
		return event.Process{}
	}
	defer func() { f.budget -= time.Since(start) }()

	f.unanswered <- struct{}{}
	answer := make(chan event.Process, 1)
	go func() {
		reply, _ := c.ask(Call{Find: &flow}) // after a failure, the process is unknown
		<-f.unanswered
		answer <- bounded(reply.Process)
	}()
	select {
	case process := <-answer:
		return process
	case <-time.After(maxLookup):
		return event.Process{}
	}
}

func bounded(claim event.Process) event.Process {
	if claim.PID <= 0 || claim.PID > maxPID {
		return event.Process{}
	}
	return event.Process{PID: claim.PID, Exe: safetext.Clip(claim.Exe, maxExe)}
}

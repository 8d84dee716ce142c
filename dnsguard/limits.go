package dnsguard

import (
	"fmt"
	"sync"
	"time"
)

const (
	maxStreams = 256

	// The name in a query is the task's text, and the domain's name servers see
	// it. These bound how much of that goes out, and the load on the host's resolver.
	maxOutsideNames     = 1024
	maxOutsidePerSecond = 100
	maxOutsideAtOnce    = 16

	// maxConfirming bounds the queries that wait for Outside.Exists.
	maxConfirming = 512
)

// Limits bounds what all the Guards that share it use together: the DNS
// connections over TCP that are open at once, and the lookups that go outside.
type Limits struct {
	streams    chan struct{} // one token for each
	asking     chan struct{} // one token for each lookup that is outside now
	outside    *outsideQuota
	confirming chan struct{} // one token for each query
}

// NewLimits returns limits of which nothing is used yet.
func NewLimits() *Limits {
	return &Limits{
		streams:    make(chan struct{}, maxStreams),
		asking:     make(chan struct{}, maxOutsideAtOnce),
		confirming: make(chan struct{}, maxConfirming),
		outside:    &outsideQuota{names: make(map[string]bool)},
	}
}

// outsideQuota counts the lookups that went outside.
type outsideQuota struct {
	mu    sync.Mutex
	names map[string]bool
	// inSecond is how many there were since secondStart.
	secondStart time.Time
	inSecond    int
}

// take charges one lookup, or returns the limit that it would pass.
func (q *outsideQuota) take(name string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.secondStart) >= time.Second {
		q.secondStart = time.Now()
		q.inSecond = 0
	}
	if q.inSecond == maxOutsidePerSecond {
		return fmt.Errorf("more than %d SRV and TXT lookups in a second", maxOutsidePerSecond)
	}
	if !q.names[name] && len(q.names) == maxOutsideNames {
		return fmt.Errorf("SRV and TXT lookups of more than %d different names", maxOutsideNames)
	}
	q.inSecond++
	q.names[name] = true
	return nil
}

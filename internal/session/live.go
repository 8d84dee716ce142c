package session

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect"
	"github.com/postern/postern/internal/gateway/upstream"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/ruleset"
)

// livePolicy is the session's one copy of the policy. The rules that a gateway
// asks, and the layers that `status` and `report` show, are both derived from it
// at each change, so they cannot disagree.
type livePolicy struct {
	record *record.Writer
	// rules is read without the lock, as every decision needs it.
	rules     atomic.Pointer[ruleset.Set]
	toolRules atomic.Pointer[rulesByTool]
	ports     livePorts
	// keep is Pod.Keep, or nil.
	keep func(control.Change) error

	mu        sync.Mutex
	state     enforcement
	observers []func(control.Change)
}

type rulesByTool map[string]*ruleset.Set

// enforcement is all that the record's layers are derived from.
type enforcement struct {
	policy     policy.Policy
	audit      bool
	inspection *inspect.Inspection
	proxies    upstream.Proxies
	// amendments and openedPorts were added to the policy during the run.
	amendments  []record.Amendment
	openedPorts []record.OpenedPort

	// siteLayers is empty until a Site has been observed.
	siteLayers      []record.Layer
	forwarded       []uint16
	isOpenToCluster bool
}

func newLivePolicy(start enforcement, rules *ruleset.Set, writer *record.Writer) *livePolicy {
	live := &livePolicy{record: writer, state: start}
	live.rules.Store(rules)
	toolRules := make(rulesByTool)
	for _, tool := range start.policy.Tools {
		// A tier that runs tools gets the same error from policyFor, and does not start.
		if own, err := start.rulesOf(tool.Name); err == nil {
			toolRules[tool.Name] = own
		}
	}
	live.toolRules.Store(&toolRules)
	return live
}

// rulesFor returns a function that gives a tool's rules as they stand, or the run's for "".
// It takes no lock. A tool that the run does not have is allowed nothing.
func (l *livePolicy) rulesFor(tool string) func() *ruleset.Set {
	if tool == "" {
		return l.rules.Load
	}
	nothing := new(ruleset.Set)
	return func() *ruleset.Set { return cmp.Or((*l.toolRules.Load())[tool], nothing) }
}

// policyFor returns a tool's policy as it stands, or the run's for "".
func (l *livePolicy) policyFor(tool string) (policy.Policy, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if tool == "" {
		return l.state.policy, nil
	}
	return l.state.policy.ForTool(tool)
}

// onChange has observer called after each change is in force, without the lock.
func (l *livePolicy) onChange(observer func(control.Change)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observers = append(l.observers, observer)
}

// network returns the policy's network section as it stands.
func (l *livePolicy) network() policy.Network {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.policy.Network
}

// setSite records what a Site adds to the policy.
func (l *livePolicy) setSite(layers []record.Layer, network Network) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.state
	next.siteLayers = layers
	next.forwarded = network.Forwarded
	next.isOpenToCluster = network.IsOpenToCluster
	return l.commit(next, l.rules.Load(), *l.toolRules.Load())
}

// commit records a change, with its events, and only then puts it in force. The lock is held.
func (l *livePolicy) commit(next enforcement, rules *ruleset.Set, toolRules rulesByTool, events ...event.Event) error {
	err := l.record.Update(func(run *record.Run) {
		run.Amendments = next.amendments
		run.OpenedPorts = next.openedPorts
		if len(next.siteLayers) > 0 {
			run.Enforcement = next.layers(rules)
		}
	})
	if err != nil {
		return err
	}
	for _, e := range events {
		l.record.Emit(e)
	}
	l.state = next
	l.rules.Store(rules) // first, so that a tool is never wider than the run
	l.toolRules.Store(&toolRules)
	return nil
}

// derive builds the rules of the run, and of each tool that has any.
func (l *livePolicy) derive(next enforcement) (*ruleset.Set, rulesByTool, error) {
	toolRules := make(rulesByTool)
	for tool := range *l.toolRules.Load() {
		rules, err := next.rulesOf(tool)
		if err != nil {
			return nil, nil, err
		}
		toolRules[tool] = rules
	}
	rules, err := next.policy.Ruleset(next.audit)
	return rules, toolRules, err
}

func (e enforcement) rulesOf(tool string) (*ruleset.Set, error) {
	own, err := e.policy.ForTool(tool)
	if err != nil {
		return nil, err
	}
	return own.Ruleset(e.audit)
}

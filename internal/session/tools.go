package session

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/inspect"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/ruleset"
)

// Tools serves the boxes of a session's tools, any number at once, beside the session's own Site.
type Tools struct {
	session    *Session
	inspection *inspect.Inspection
	// captured counts the packets that the tools' gateways have captured together.
	captured atomic.Int64
}

// Grant is what one box of a tool may do.
type Grant struct {
	// Policy is as it stood when the Grant was made. The box's gateway follows later changes.
	Policy     policy.Policy
	Inspection *inspect.Inspection

	chain []string
}

// BeginTools fails if one of the policy's tools has more than the run.
func (s *Session) BeginTools() (*Tools, error) {
	run, err := s.live.policyFor("")
	if err != nil {
		return nil, err
	}
	var policies []policy.Policy
	for _, tool := range run.Tools {
		own, err := run.ForTool(tool.Name)
		if err != nil {
			return nil, err
		}
		policies = append(policies, own)
	}
	inspection, err := s.Inspection.ForTools(policies)
	return &Tools{session: s, inspection: inspection}, err
}

// Grant returns what the last tool of a chain may do. Each tool there was started
// by the one before it, and gets only what that one has too.
func (t *Tools) Grant(chain ...string) (Grant, error) {
	own, err := t.session.live.policyOfChain(chain)
	if err != nil {
		return Grant{}, err
	}
	return Grant{Policy: own, Inspection: t.inspection.Narrow(own), chain: chain}, nil
}

// Serve serves the network of a tool's box while attend runs. Each event names the tool.
func (t *Tools) Serve(ctx context.Context, grant Grant, network gateway.Network, attend func(context.Context) error) error {
	s := t.session
	config := s.gatewayConfig(grant.chain, s.live.rulesOfChain(grant.chain), grant.Inspection, toolEvents{s, grant.chain})
	config.Tool = grant.chain[len(grant.chain)-1]
	config.LocalhostPorts = nil
	config.Capture = &captureBlocks{file: s.Record.Capture(), packets: &t.captured}
	served, err := gateway.Start(config, network)
	if err != nil {
		return err
	}
	return s.attend(ctx, served, attend)
}

// NewLocalhost returns a localhost that boxes can share.
func (t *Tools) NewLocalhost() *publish.Shared { return publish.NewShared(t.session.limits.Published) }

type toolEvents struct {
	session *Session
	chain   []string
}

func (t toolEvents) Emit(e event.Event) {
	last := len(t.chain) - 1
	e.Tool = t.chain[last]
	if last > 0 && e.Verdict == event.Deny && e.Detail == "" && (e.Reason == event.NotAllowed || e.Reason == event.Port || e.Reason == event.DirectIP) {
		e.Detail = "each tool that led to this one must allow it too (" + strings.Join(t.chain[:last], ", ") + ")"
	}
	t.session.Emit(e)
}

func (l *livePolicy) policyOfChain(chain []string) (policy.Policy, error) {
	own, err := l.policyFor(chain[len(chain)-1])
	if err != nil || len(chain) == 1 {
		return own, err
	}
	outer, err := l.policyOfChain(chain[:len(chain)-1])
	return own.Within(outer), err
}

// rulesOfChain is rulesFor, for the last tool of a chain.
func (l *livePolicy) rulesOfChain(chain []string) func() *ruleset.Set {
	if len(chain) == 1 {
		return l.rulesFor(chain[0])
	}
	chain = slices.Clone(chain)
	var (
		mu      sync.Mutex
		derived *ruleset.Set
		from    *rulesByTool
	)
	return func() *ruleset.Set {
		mu.Lock()
		defer mu.Unlock()
		if current := l.toolRules.Load(); current != from {
			from = current
			derived = l.deriveChain(chain)
		}
		return derived
	}
}

// deriveChain allows nothing if it fails.
func (l *livePolicy) deriveChain(chain []string) *ruleset.Set {
	own, err := l.policyOfChain(chain)
	if err != nil {
		return new(ruleset.Set)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	rules, err := own.Ruleset(l.state.audit)
	if err != nil {
		return new(ruleset.Set)
	}
	return rules
}

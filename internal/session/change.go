package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/ruleset"
)

// Change widens the live policy by all of a change, or by none of it. It looks nothing up.
func (s *Session) Change(ctx context.Context, change control.Change) (control.Outcome, error) {
	additions, err := change.Additions()
	if err != nil {
		return control.Outcome{}, err
	}
	if len(additions) == 0 {
		return control.Outcome{}, errors.New("the change names no rule and no port")
	}
	outcome, observers, err := s.live.widen(ctx, change, additions)
	for _, observe := range observers {
		observe(change)
	}
	return outcome, err
}

// widen does all that can fail before anything takes effect. It returns those who must be told.
func (l *livePolicy) widen(ctx context.Context, change control.Change, additions []policy.Addition) (control.Outcome, []func(control.Change), error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next, err := l.state.with(additions, change.Save)
	if err != nil {
		return control.Outcome{}, nil, err
	}
	rules, toolRules, err := l.derive(next)
	if err != nil {
		return control.Outcome{}, nil, err
	}
	if l.keep != nil {
		if err := l.keep(change); err != nil {
			return control.Outcome{}, nil, err
		}
	}
	listeners, err := l.ports.listen(l.state.policy.Network.Publish, next.policy.Network.Publish)
	if err != nil {
		return control.Outcome{}, nil, err
	}
	var outcome control.Outcome
	if change.Save {
		outcome.SavedFor = next.policy.Saved().Store.Project
		err = next.policy.Saved().Store.Add(ctx, additions)
	}
	if err == nil {
		err = l.commit(next, rules, toolRules, describeAdditions(change, additions)...)
	}
	if err != nil {
		listeners.Close()
		return control.Outcome{}, nil, err
	}
	l.ports.serve(listeners)
	return outcome, slices.Clip(l.observers), nil
}

// with adds grants to the policy, and to what the record will say of it.
func (e enforcement) with(additions []policy.Addition, saved bool) (enforcement, error) {
	var err error
	e.policy, err = e.policy.With(additions...)
	now := record.Now()
	for _, a := range additions {
		if a.IsRule() {
			amendment := record.Amendment{Time: now, Allow: a.Allow.String(), Tool: a.Tool, Saved: saved}
			e.amendments = append(slices.Clip(e.amendments), amendment)
			continue
		}
		port := record.OpenedPort{Time: now, Host: cmp.Or(a.HostPort, a.Publish.Host), Box: a.Publish.Box, Tool: a.Tool, Saved: saved}
		e.openedPorts = append(slices.Clip(e.openedPorts), port)
	}
	return e, err
}

// describeAdditions returns the lines that put a change among the run's events. They count no attempt.
func describeAdditions(change control.Change, additions []policy.Addition) []event.Event {
	var events []event.Event
	for _, a := range additions {
		e := event.Event{Verdict: event.Allow, Proto: event.TCP, Tool: a.Tool}
		switch {
		case a.IsRule():
			e.Rule = a.Allow.String()
			e.Detail = "rule added"
		case a.HostPort != 0:
			e.Detail = fmt.Sprintf("%s:%d opened", ruleset.HostName, a.HostPort)
		default:
			e.Detail = fmt.Sprintf("box port %d published as localhost:%d", a.Publish.Box, a.Publish.Host)
		}
		e.Detail += " with " + cmp.Or(change.Source, "postern allow")
		if change.Save {
			e.Detail += ", and saved"
		}
		events = append(events, e)
	}
	return events
}

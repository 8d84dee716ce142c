package session

import (
	"context"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/session/control"
)

// Control returns the run's end of the control channel, to which a tier can add operations.
func (s *Session) Control() *control.Server { return s.control }

// allowOne serves the request that has no version.
func (s *Session) allowOne(rule string) error {
	_, err := s.Change(context.Background(), control.Change{Allow: []string{rule}})
	return err
}

func (s *Session) handleChanges(server *control.Server) {
	control.Widen.Handle(server, func(ctx context.Context, change control.Change) (control.Outcome, error) {
		outcome, err := s.Change(ctx, change)
		if err != nil {
			return outcome, err
		}
		// Names are looked up only now that the user has allowed them.
		additions, err := change.Additions()
		outcome.Warnings = s.forecast(change).Warnings(ctx, additions)
		return outcome, err
	})
	control.Budgets.Handle(server, func(context.Context, struct{}) ([]control.Budget, error) {
		var budgets []control.Budget
		for _, spending := range s.Inspection.Spending() {
			budgets = append(budgets, control.Budget(spending))
		}
		return budgets, nil
	})
	control.OpenTraffic.Handle(server, func(context.Context, struct{}) (map[string]event.Amounts, error) {
		return s.meter.Read(), nil
	})
}

func (s *Session) forecast(change control.Change) Forecast {
	forecast := NewForecast(s.live.rules.Load(), s.proxies)
	forecast.Save = change.Save
	forecast.cluster = s.cluster
	if network := s.live.ports.served(); network != nil {
		forecast.siblings = network.Siblings.Resolve
	}
	return forecast
}

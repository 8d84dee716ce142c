package policy

import (
	"cmp"

	"github.com/postern/postern/ruleset"
)

// Budget is a number of tokens that some model endpoints spend together.
type Budget struct {
	Hosts  []ruleset.Pattern `json:"hosts"`
	Tokens uint64            `json:"tokens"`
}

// Budgets returns the token budgets. A recorded policy does not say which endpoints
// share one, so there each has its own.
func (m Models) Budgets() []Budget {
	type grant struct {
		host   string
		tokens uint64
	}
	var budgets []Budget
	places := make(map[grant]int)
	for _, e := range m.Permitted() {
		if e.TokenBudget == 0 {
			continue
		}
		granted := grant{cmp.Or(e.BudgetOf, e.Host.String()), e.TokenBudget}
		if _, known := places[granted]; !known {
			places[granted] = len(budgets)
			budgets = append(budgets, Budget{Tokens: e.TokenBudget})
		}
		shared := &budgets[places[granted]]
		shared.Hosts = append(shared.Hosts, e.Host)
	}
	return budgets
}

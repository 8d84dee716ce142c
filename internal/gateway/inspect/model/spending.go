package model

// Spending is how much of one token budget has gone, with what had to be estimated.
type Spending struct{ Spent, Limit uint64 } // A pod stores it as JSON.

// SpendingOf returns each of the filters' budgets once.
func SpendingOf(filters []*Filter) []Spending {
	var all []Spending
	seen := make(map[*budget]bool)
	for _, f := range filters {
		if f.TokenBudget == 0 || seen[f.budget] {
			continue
		}
		seen[f.budget] = true
		f.budget.mu.Lock()
		all = append(all, Spending{Spent: f.budget.spent, Limit: f.TokenBudget})
		f.budget.mu.Unlock()
	}
	return all
}

// Resume takes what SpendingOf returned for an earlier run of the same task. A budget whose limit has changed starts afresh.
func Resume(filters []*Filter, earlier []Spending) {
	seen := make(map[*budget]bool)
	for _, f := range filters {
		if f.TokenBudget == 0 || seen[f.budget] {
			continue
		}
		place := len(seen)
		seen[f.budget] = true
		if place < len(earlier) && earlier[place].Limit == f.TokenBudget {
			f.budget.mu.Lock()
			f.budget.spent = earlier[place].Spent
			f.budget.mu.Unlock()
		}
	}
}

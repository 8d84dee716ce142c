package control

// Budget is a number of tokens that one or more model endpoints spend together.
type Budget struct {
	Spent uint64 `json:"spent"`
	Limit uint64 `json:"limit"`
}

// Budgets returns a run's token budgets as they stand.
var Budgets = Operation[struct{}, []Budget]{Name: "budgets", Purpose: "list its token budgets"}

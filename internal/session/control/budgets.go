package control

import "github.com/postern/postern/internal/policy"

// Budgets returns a run's token budgets.
var Budgets = Operation[struct{}, []policy.Budget]{Name: "budgets", Purpose: "list its token budgets"}

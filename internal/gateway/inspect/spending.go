package inspect

import "github.com/postern/postern/internal/gateway/inspect/model"

// Spending returns the run's token budgets as they stand.
func (in *Inspection) Spending() []model.Spending { return model.SpendingOf(in.models) }

package inspect

import "github.com/postern/postern/internal/gateway/inspect/model"

// Spending returns the run's token budgets as they stand.
func (in *Inspection) Spending() []model.Spending { return model.SpendingOf(in.models) }

// ResumeSpending takes what Spending returned in an earlier run of the same task.
func (in *Inspection) ResumeSpending(earlier []model.Spending) { model.Resume(in.models, earlier) }

package supervisor

import "errors"

// disposable keeps the task's writes away from the workspace.
type disposable struct{}

// prepareDisposable refuses a run that this build cannot keep apart.
func (r *run) prepareDisposable() (*disposable, error) {
	return nil, errors.New("this build has no --disposable")
}

// finish runs when no process of the task is left, before the record is finished.
func (*disposable) finish() error { return nil }

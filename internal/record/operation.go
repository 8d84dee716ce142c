package record

import (
	"slices"

	"github.com/postern/postern/event"
)

// These values of an event's Operation say that a POST changed nothing.
const (
	OperationFetch = "fetch"
	OperationProbe = "probe"
	OperationQuery = "query"
)

// LoginPrefix starts the Credential of an event that carried a registry login which a preset found.
const LoginPrefix = "POSTERN_LOGIN_"

// WroteWithCredential reports whether a request carried a secret and could have changed
// something. It leaves out what a rule has found to be a read, and what is recorded as model use.
func WroteWithCredential(e event.Event) bool {
	if e.Credential == "" || e.Count == 0 || e.Model != "" {
		return false
	}
	isRead := slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, e.Method)
	return !isRead && !slices.Contains([]string{OperationFetch, OperationProbe, OperationQuery}, e.Operation)
}

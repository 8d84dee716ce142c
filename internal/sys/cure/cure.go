// Package cure lets an error carry what the user can do about it.
//
// A cure is no part of an error's message, so the error can be wrapped like any
// other. Whoever shows an error to the user, stores it or sends it to another
// process calls Explain.
package cure

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a failure with its cure.
type Error struct {
	Cause error
	// Cure is a sentence that tells the user what to do, such as "Change to a project's folder first".
	Cure string
}

func (e *Error) Error() string { return e.Cause.Error() }

func (e *Error) Unwrap() error { return e.Cause }

// With adds a cure to an error. It returns nil if there is no error.
func With(cause error, format string, args ...any) error {
	if cause == nil {
		return nil
	}
	return &Error{Cause: cause, Cure: fmt.Sprintf(format, args...)}
}

// Of returns the cures of an error and of all that it wraps, the innermost first.
func Of(err error) []string {
	var cures []string
	for _, inner := range wrapped(err) {
		cures = append(cures, Of(inner)...)
	}
	if cured, ok := err.(*Error); ok { //nolint:errorlint // this walks the tree itself
		cures = append(cures, cured.Cure)
	}
	return cures
}

// Explain returns an error's message, and then each of its cures on a line of its
// own. Of errors that were joined, each is followed by its own cures.
func Explain(err error) string {
	if cured, ok := err.(*Error); ok { //nolint:errorlint // this walks the tree itself
		return Explain(cured.Cause) + "\n" + cured.Cure
	}
	var lines []string
	if parts := wrapped(err); isJoinOf(err, parts) {
		for _, part := range parts {
			lines = append(lines, Explain(part))
		}
	} else {
		lines = append([]string{err.Error()}, Of(err)...)
	}
	return strings.Join(lines, "\n")
}

// isJoinOf reports whether an error adds no words to its parts.
func isJoinOf(err error, parts []error) bool {
	joined := errors.Join(parts...)
	return joined != nil && joined.Error() == err.Error()
}

func wrapped(err error) []error {
	switch err := err.(type) { //nolint:errorlint // this walks the tree itself
	case interface{ Unwrap() error }:
		return []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		return err.Unwrap()
	}
	return nil
}

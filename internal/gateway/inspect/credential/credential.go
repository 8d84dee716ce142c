// Package credential lets a task use secrets that it never holds.
package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

const (
	// A shorter secret would be masked wherever it occurs by chance.
	minSecret = 8
	maxSecret = 16 << 10
	// maxSource bounds what is read of a file or of a command's output.
	maxSource = 2 * maxSecret
)

// ErrAbsent marks a source that holds nothing.
var ErrAbsent = errors.New("is unset or empty")

// Credential is a secret and what stands for it.
type Credential struct {
	policy.Credential
	// Placeholder is made for the first secret, and stays when that is refreshed.
	Placeholder string
	// File is where the secret was read, if from a file.
	File    string
	secrets *secrets // nil in a forecast
}

// New returns a Credential for a secret that the caller holds, and that does not change.
func New(c policy.Credential, secret string) Credential {
	c.Refresh = 0
	return newCredential(c, &source{}, secret)
}

// Load reads a secret. Nothing that it runs or follows lies in the writable
// folders, and no error quotes what it read.
func Load(c policy.Credential, home string, writable []string) (Credential, error) {
	from := newSource(c, home, writable)
	secret, err := from.read(context.Background(), true)
	if err != nil {
		advice := cmp.Or(c.Cure, "Provide the secret there, or remove the credential from the policy")
		return Credential{}, cure.With(fmt.Errorf("credential %s: %w", c.Env, err), "%s", advice)
	}
	return newCredential(c, from, secret), nil
}

func newCredential(c policy.Credential, from *source, secret string) Credential {
	made := Credential{Credential: c, Placeholder: placeholder(c.Env, secret), File: from.file}
	made.secrets = newSecrets(made, from, secret)
	return made
}

// WithPlaceholder returns a credential that has just been loaded, with another placeholder.
func (c Credential) WithPlaceholder(text string) Credential {
	c.Placeholder = text
	c.secrets = newSecrets(c, c.secrets.source, c.secrets.latest())
	return c
}

// IsIn reports whether a text holds the secret.
func (c Credential) IsIn(text string) bool { return strings.Contains(text, c.secrets.latest()) }

// secretFor returns the secret to send in an exchange. It first refreshes it, if that is due.
func (c Credential) secretFor(x *proxy.Exchange) string {
	if c.secrets == nil {
		return c.Placeholder
	}
	c.secrets.refreshIfDue(x)
	return c.secrets.latest()
}

// Set is a run's credentials.
type Set []Credential

// For returns the credentials that may be sent to a target.
func (s Set) For(t ruleset.Target) Set {
	covers := func(p ruleset.Pattern) bool { return p.Covers(t) }
	var own Set
	for _, c := range s {
		if slices.ContainsFunc(c.Hosts, covers) {
			own = append(own, c)
		}
	}
	return own
}

// Notes are for the user, at the start.
func (s Set) Notes() []string {
	var notes []string
	for _, c := range s {
		if c.secrets.source.hasWritableArgument() {
			const note = "the command of the credential %s runs outside the box, but names a path that a task can write to; move that file"
			notes = append(notes, fmt.Sprintf(note, c.Env))
		}
		if withheld := c.secrets.source.withheld; len(withheld) > 0 {
			const note = "the command of the credential %s does not get these variables, which name paths that the task can write to: %s"
			notes = append(notes, fmt.Sprintf(note, c.Env, strings.Join(withheld, ", ")))
		}
	}
	return notes
}

// ReportTo has failed refreshes recorded. It must be called before the first request.
func (s Set) ReportTo(events event.Sink) {
	for _, c := range s {
		c.secrets.events = events
	}
}

// Close ends the refreshes that are under way. Nothing is reported afterwards.
func (s Set) Close() {
	for _, c := range s {
		c.secrets.close()
	}
}

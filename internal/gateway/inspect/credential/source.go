package credential

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

// source reads a secret on the host. Each read checks anew that no task controls what it follows or runs.
type source struct {
	policy.Source
	// file is Source.File as an absolute path.
	file     string
	home     string
	writable []string
	// refreshed says that the source is also read while the task runs.
	refreshed bool
	// environment is the command's. It lacks the variables named in withheld.
	environment, withheld []string
}

func newSource(c policy.Credential, home string, writable []string) *source {
	s := &source{Source: c.From, home: home, writable: writable, refreshed: c.Refresh > 0}
	if c.From.File != "" {
		s.file = hostpath.Expand(c.From.File, home, home)
	}
	if len(c.From.Command) > 0 {
		s.chooseEnvironment()
	}
	return s
}

// read returns the secret. A command may use the terminal only before the task has it.
func (s *source) read(ctx context.Context, withTerminal bool) (string, error) {
	text, name, err := s.readText(ctx, withTerminal)
	if err != nil {
		return "", err
	}
	const byteOrderMark = "\ufeff"
	secret := strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
	if secret == "" {
		return "", fmt.Errorf("%s %w", name, ErrAbsent)
	}
	notVisibleASCII := func(r rune) bool { return r <= ' ' || r > '~' }
	if len(secret) < minSecret || len(secret) > maxSecret || strings.ContainsFunc(secret, notVisibleASCII) {
		return "", fmt.Errorf("%s is not one token of %d to %d visible ASCII characters", name, minSecret, maxSecret)
	}
	return secret, nil
}

// readText returns what the source holds, and what to call the source in an error.
func (s *source) readText(ctx context.Context, withTerminal bool) (text, name string, err error) {
	switch {
	case s.Login != nil && s.file == "": // In a pod, a Secret's file has it.
		return s.Login.Secret, "your package tool's login", nil
	case s.Value != "":
		return s.Value, "the secret in your settings", nil
	case s.file != "":
		text, err = s.readFile()
		return text, s.file, err
	case len(s.Command) > 0:
		text, err = s.runCommand(ctx, withTerminal)
		return text, "the output of " + s.Command[0], err
	default:
		return firstVariable(s.Env), "$" + strings.Join(s.Env, " or $"), nil
	}
}

func firstVariable(names []string) string {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
}

func (s *source) readFile() (string, error) {
	trace, err := hostpath.Resolve(s.file)
	if err != nil {
		return "", err
	}
	if link := trace.LinkWithin(s.writable); link != "" {
		return "", fmt.Errorf("%s is a symlink that a task could have made", link)
	}
	// A file is uncovered for a moment when it is replaced. The task could then read it, or put its own there.
	if s.refreshed && trace.Touches(s.writable) {
		return "", cure.With(fmt.Errorf("%s lies where a task can write, so it cannot be refreshed", s.file),
			"Keep the file in a folder that the task does not get")
	}
	data, err := hostpath.ReadFile(s.file, maxSource)
	return string(data), err
}

// Package credential lets a task use secrets that it never holds.
package credential

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

const (
	// A shorter secret would be masked wherever it occurs by chance.
	minSecret      = 8
	maxSecret      = 16 << 10
	commandTimeout = 2 * time.Minute // a password manager may ask first
)

// ErrAbsent marks a source that holds nothing.
var ErrAbsent = errors.New("is unset or empty")

// Credential is a secret and what stands for it.
type Credential struct {
	policy.Credential
	Placeholder string
	// File is where the secret was read, if from a file.
	File   string
	secret string
}

// Load reads a secret. Nothing that it runs or follows lies in the writable
// folders, and no error quotes what it read.
func Load(c policy.Credential, home string, writable []string) (Credential, error) {
	loaded := Credential{Credential: c}
	if c.From.File != "" {
		loaded.File = hostpath.Expand(c.From.File, home, home)
	}
	text, source, err := loaded.readSource(home, writable)
	if err == nil {
		loaded.secret, err = parseSecret(text, source)
	}
	if err != nil {
		return Credential{}, cure.With(fmt.Errorf("credential %s: %w", c.Env, err),
			"Provide the secret there, or remove the credential from the policy")
	}
	loaded.Placeholder = placeholder(c.Env, loaded.secret)
	return loaded, nil
}

// IsIn reports whether a text holds the secret.
func (c Credential) IsIn(text string) bool { return strings.Contains(text, c.secret) }

// readSource returns what the source holds, and what to call the source in an error.
func (c Credential) readSource(home string, writable []string) (text, source string, err error) {
	switch {
	case c.File != "":
		text, err = readFile(c.File, writable)
		return text, c.File, err
	case len(c.From.Command) > 0:
		text, err = runCommand(c.From.Command, home, writable)
		return text, "the output of " + c.From.Command[0], err
	default:
		return firstVariable(c.From.Env), "$" + strings.Join(c.From.Env, " or $"), nil
	}
}

func parseSecret(text, source string) (string, error) {
	const byteOrderMark = "\ufeff"
	secret := strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
	if secret == "" {
		return "", fmt.Errorf("%s %w", source, ErrAbsent)
	}
	notVisibleASCII := func(r rune) bool { return r <= ' ' || r > '~' }
	if len(secret) < minSecret || len(secret) > maxSecret || strings.ContainsFunc(secret, notVisibleASCII) {
		return "", fmt.Errorf("%s is not one token of %d to %d visible ASCII characters", source, minSecret, maxSecret)
	}
	return secret, nil
}

func firstVariable(names []string) string {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
}

func readFile(path string, writable []string) (string, error) {
	trace, err := hostpath.Resolve(path)
	if err != nil {
		return "", err
	}
	if link := trace.LinkWithin(writable); link != "" {
		return "", fmt.Errorf("%s is a symlink that a task could have made", link)
	}
	data, err := hostpath.ReadFile(path, 2*maxSecret)
	return string(data), err
}

func runCommand(command []string, home string, writable []string) (string, error) {
	program, err := findProgram(command[0], home, writable)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, command[1:]...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "PATH="+pathWithout(writable))
	// The command may leave an agent behind that keeps its output open. That is no failure.
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s failed (%w); run it yourself to see why", command[0], err)
	}
	return string(output), nil
}

func findProgram(name, home string, writable []string) (string, error) {
	if !strings.Contains(name, "/") {
		return hostpath.LookPath(name, writable)
	}
	program := hostpath.Expand(name, home, home)
	trace, err := hostpath.Resolve(program)
	if err != nil {
		return "", err
	}
	if trace.Touches(writable) {
		return "", fmt.Errorf("%s lies where a task can write", program)
	}
	return program, nil
}

// pathWithout returns PATH less the folders in which a task could have put a program.
func pathWithout(writable []string) string {
	unsafe := func(dir string) bool {
		trace, err := hostpath.Resolve(dir)
		return err != nil || !filepath.IsAbs(dir) || trace.Touches(writable)
	}
	dirs := filepath.SplitList(os.Getenv("PATH"))
	return strings.Join(slices.DeleteFunc(dirs, unsafe), ":")
}

// Package credential lets a task use secrets that it never holds.
package credential

import (
	"context"
	"crypto/sha256"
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
	minSecret, maxSecret = 8, 16 << 10
	commandTimeout       = 2 * time.Minute // a password manager may ask first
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
	var text, source string
	var err error
	switch from := c.From; {
	case from.File != "":
		loaded.File = hostpath.Expand(from.File, home, home)
		source = loaded.File
		text, err = readFile(loaded.File, writable)
	case len(from.Command) > 0:
		source = "the output of " + from.Command[0]
		text, err = runCommand(from.Command, home, writable)
	default:
		source = "$" + strings.Join(from.Env, " or $")
		for _, name := range slices.Backward(from.Env) {
			if value := os.Getenv(name); value != "" {
				text = value
			}
		}
	}
	loaded.secret = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch n := len(loaded.secret); {
	case err != nil:
	case n == 0:
		err = fmt.Errorf("%s %w", source, ErrAbsent)
	case n < minSecret || n > maxSecret || strings.ContainsFunc(loaded.secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		err = fmt.Errorf("%s is not one token of %d to %d visible ASCII characters", source, minSecret, maxSecret)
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

func readFile(path string, writable []string) (string, error) {
	trace, err := hostpath.Resolve(path)
	if link := trace.LinkWithin(writable); err == nil && link != "" {
		err = fmt.Errorf("%s is a symlink that a task could have made", link)
	}
	if err != nil {
		return "", err
	}
	data, err := hostpath.ReadFile(path, 2*maxSecret)
	return string(data), err
}

func runCommand(command []string, home string, writable []string) (string, error) {
	program, err := hostpath.Expand(command[0], home, home), error(nil)
	if !strings.Contains(command[0], "/") {
		program, err = hostpath.LookPath(command[0], writable)
	} else if trace, _ := hostpath.Resolve(program); trace.Touches(writable) {
		err = fmt.Errorf("%s lies where a task can write", program)
	}
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, command[1:]...)
	safePath := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		trace, err := hostpath.Resolve(dir)
		return err != nil || !filepath.IsAbs(dir) || trace.Touches(writable)
	})
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", append(os.Environ(), "PATH="+strings.Join(safePath, ":")), time.Second
	output, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s failed (%w); run it yourself to see why", command[0], err)
	}
	return string(output), nil
}

// publicPrefixes say what kind of token follows, and clients check them. Longer ones come first.
var publicPrefixes = []string{
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-or-v1-", "sk-", "AIza",
	"github_pat_", "ghp_", "gho_", "ghs_", "ghu_", "glpat-", "npm_", "hf_", "xoxb-", "xoxp-",
}

// placeholder has the secret's public prefix and its length, and nothing else
// of it. It is the same in every run, so an agent can remember having approved it.
func placeholder(name, secret string) string {
	prefix := ""
	if i := slices.IndexFunc(publicPrefixes, func(p string) bool { return strings.HasPrefix(secret, p) && len(secret) >= len(p)+minSecret }); i >= 0 {
		prefix = publicPrefixes[i]
	}
	filler := fmt.Sprintf("%.2xPosternPlaceholder", sha256.Sum256([]byte(name)))
	return (prefix + strings.Repeat(filler, len(secret)/len(filler)+1))[:len(secret)]
}

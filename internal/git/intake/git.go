package intake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
)

// repository runs the user's git in one repository.
type repository struct {
	program, dir string
	env          []string
}

// openUsers returns the user's repository that holds a folder.
func openUsers(dir string) (repository, error) {
	program, err := hostpath.LookPath("git", []string{dir})
	return repository{program: program, dir: dir, env: inertEnv()}, err
}

// inertOptions keep git from running a program, and from taking a folder of the task's for a bare repository.
var inertOptions = []string{
	"--no-pager", "--no-replace-objects",
	"-c", "safe.bareRepository=explicit", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null",
}

func inertEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	// A partial clone would fetch what it lacks. An older git knows only the second of these.
	return append(env, "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=")
}

// stream runs git, and fails if it prints more than limit bytes.
func (r repository) stream(ctx context.Context, in io.Reader, out io.Writer, limit int64, args ...string) error {
	const maxComplaint = 2000
	var complaint bytes.Buffer
	output := &boundedWriter{out: out, room: limit}
	cmd := exec.CommandContext(ctx, r.program, slices.Concat(inertOptions, args)...)
	cmd.Dir = r.dir
	cmd.Env = r.env
	cmd.Stdin = in
	cmd.Stdout = output
	cmd.Stderr = &boundedWriter{out: &complaint, room: maxComplaint, discardsRest: true}
	err := cmd.Run()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case output.room < 0:
		return ErrTooLarge
	case complaint.Len() > 0:
		err = errors.New(safetext.Escape(strings.ReplaceAll(strings.TrimSpace(complaint.String()), "\n", "; ")))
	}
	return fmt.Errorf("git %s: %w", args[0], err)
}

// text runs git, and returns what it prints, without the last line break.
func (r repository) text(ctx context.Context, input string, args ...string) (string, error) {
	var output strings.Builder
	err := r.stream(ctx, strings.NewReader(input), &output, maxListing, args...)
	return strings.TrimSuffix(output.String(), "\n"), err
}

type boundedWriter struct {
	out          io.Writer
	room         int64
	discardsRest bool
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	fits := data[:min(int64(len(data)), max(w.room, 0))]
	w.room -= int64(len(data))
	if w.room < 0 && !w.discardsRest {
		return 0, ErrTooLarge
	}
	_, err := w.out.Write(fits)
	return len(data), err
}

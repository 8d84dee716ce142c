package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
)

// envFile is the file of the handout that a task's shell reads its variables from.
const envFile = "env"

// WriteHandout puts files and variables, none of them secret, in the task's
// volume. Without that volume, it fails only if there is something to hand out.
func WriteHandout(dir string, files map[string][]byte, env map[string]string) error {
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) && len(files)+len(env) == 0 {
		return nil
	}
	if err != nil {
		return cure.With(fmt.Errorf("the task needs the CA certificate and placeholders: %w", err),
			"Mount a volume at %s, here and in the task", dir)
	}
	defer root.Close()
	all := map[string][]byte{envFile: exportScript(env)}
	maps.Copy(all, files)
	for name, content := range all {
		// The task may have planted a link under that name, which this replaces and does not follow.
		err := atomicfile.WriteIn(root, name, content, atomicfile.Options{Public: true})
		if err != nil {
			return fmt.Errorf("cannot write the task's volume: %w", err)
		}
	}
	return nil
}

func exportScript(env map[string]string) []byte {
	var script []byte
	for _, name := range slices.Sorted(maps.Keys(env)) {
		script = fmt.Appendf(script, "export %s=%s\n", name, safetext.ShellWord(env[name]))
	}
	return script
}

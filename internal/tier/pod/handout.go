package pod

import (
	"fmt"
	"maps"
	"os"
	"path"

	"github.com/postern/postern/internal/container/compose"
	"github.com/postern/postern/internal/kube/registries"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/session"
)

// writeHandout writes the files that the task's variables name. It says what the variables promise and the gateway lacks.
func writeHandout(dir string, s *session.Session, p policy.Policy, variables map[string]string) error {
	handout, err := s.Inspection.Handout(dir)
	if err != nil {
		return err
	}
	files := make(map[string][]byte)
	maps.Copy(files, handout.Files)
	if login := handout.Replace[policy.GoogleLoginFile]; login != nil {
		files[path.Base(policy.GoogleLoginFile)] = login
	}
	for file, content := range p.HomeFiles {
		if withLogins := handout.HomeFiles[path.Join(home, file)]; withLogins != nil {
			content = withLogins
		}
		name := registries.HandoutName(file)
		if name == "" {
			continue
		}
		files[name] = content
		if err := os.MkdirAll(path.Join(dir, path.Dir(name)), 0o755); err != nil { //nolint:gosec // The task's user must read it.
			return fmt.Errorf("cannot write the task's volume: %w", err)
		}
	}
	_, absent := s.Inspection.Credentials()
	for _, c := range absent {
		if c.From.Login != nil {
			s.Console.Say("no Secret has the key %s, so the task has no login for that registry", registries.SecretKey(c))
			continue
		}
		s.Console.Say("no Secret has %s, so the task's placeholder for it stands for nothing; `--env %[1]s=` leaves that out", c.Env)
	}
	return compose.WriteHandout(dir, files, variables)
}

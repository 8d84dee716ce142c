package pod

import (
	"path"

	"github.com/postern/postern/internal/container/compose"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/session"
)

// writeHandout writes the files that the task's variables name. It says what the variables promise and the gateway lacks.
func writeHandout(dir string, s *session.Session, variables map[string]string) error {
	handout, err := s.Inspection.Handout(dir)
	if err != nil {
		return err
	}
	if login := handout.Replace[policy.GoogleLoginFile]; login != nil {
		handout.Files[path.Base(policy.GoogleLoginFile)] = login
	}
	_, absent := s.Inspection.Credentials()
	for _, c := range absent {
		s.Console.Say("no Secret has %s, so the task's placeholder for it stands for nothing; `--env %[1]s=` leaves that out", c.Env)
	}
	return compose.WriteHandout(dir, handout.Files, variables)
}

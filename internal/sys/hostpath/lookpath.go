package hostpath

import (
	"fmt"
	"os"
	"path/filepath"
)

// LookPath finds a program on PATH for Postern to run outside the box. It
// passes over everything that a task could have written, given the writable folders.
func LookPath(name string, writable []string) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(dir, name)
		if !filepath.IsAbs(dir) || !isProgram(path) {
			continue
		}
		trace, err := Resolve(path)
		if err == nil && !trace.Touches(writable) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH (folders that the task can write to do not count)", name)
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

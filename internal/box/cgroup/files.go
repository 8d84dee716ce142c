package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// read returns "" for a file that is absent, as those of a controller that is not enabled are.
func read(dir, name string) string {
	content, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(content))
}

// write never tries to make the file, so an absent one is reported as such.
func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// lacking returns the controllers that a file of a cgroup does not list.
func lacking(dir, name string, controllers []string) []string {
	listed := strings.Fields(read(dir, name))
	return slices.DeleteFunc(slices.Clone(controllers), func(c string) bool { return slices.Contains(listed, c) })
}

// enable gives a cgroup's children the controllers.
func enable(dir string, controllers []string) error {
	if missing := lacking(dir, "cgroup.controllers", controllers); len(missing) > 0 {
		return errNoController(dir, missing)
	}
	disabled := lacking(dir, "cgroup.subtree_control", controllers)
	if len(disabled) == 0 {
		return nil
	}
	return write(dir, "cgroup.subtree_control", "+"+strings.Join(disabled, " +"))
}

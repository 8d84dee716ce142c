package guestinit

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/reexec"
)

// Every container and every step of a build starts through runc. A script of that name, early
// on PATH, therefore has Postern add the run's certificates to each container's configuration.

// RuncRole is the part that the binary plays in RuncMain.
const RuncRole reexec.Role = "guest-runc"

const (
	runcDir = "/usr/local/bin"
	// bundleFile exists if the run has roots other than the system's.
	bundleFile = layout.OwnDir + "/bundle.pem"
	// variablesFile holds the task's variables that name those roots, with a NUL after each.
	variablesFile = ownDir + "/container-variables"
	// containerDir is where a container finds the certificates. It is in /dev, so that no image is left with a mount point.
	containerDir = "/dev/postern"
)

const runcScript = `#!/bin/sh
for argument; do
	case $previous in --bundle | -b) ` + ownBinary + ` --internal-role=` + string(RuncRole) + ` "$argument" || exit ;; esac
	previous=$argument
done
for runc in ` + runcDir + `/runc.real /usr/local/sbin/runc /usr/sbin/runc /usr/bin/runc; do
	[ ! -x $runc ] || exec $runc "$@"
done
echo "runc is not installed" >&2
exit 127
`

func installRunc(env []string) error {
	if _, err := os.Stat(bundleFile); err != nil {
		return nil //nolint:nilerr // the images' own roots will do
	}
	var variables strings.Builder
	for _, variable := range env {
		if strings.Contains(variable, "="+bundleFile) || strings.Contains(variable, "="+layout.OwnDir+"/truststore.p12") {
			variables.WriteString(strings.ReplaceAll(variable, layout.OwnDir, containerDir) + "\x00")
		}
	}
	const script = runcDir + "/runc"
	_ = os.Rename(script, script+".real") // there seldom is one
	return errors.Join(
		os.WriteFile(variablesFile, []byte(variables.String()), 0o644),
		os.MkdirAll(runcDir, 0o755),
		os.WriteFile(script, []byte(runcScript), 0o755))
}

// RuncMain changes the configuration in the container's bundle that its one argument names.
func RuncMain(args []string) error {
	variables, err := os.ReadFile(variablesFile)
	if err != nil || len(args) != 1 {
		return reexec.ErrStartedByHand
	}
	path := filepath.Join(args[0], "config.json")
	config, err := os.ReadFile(path)
	if err == nil {
		config, err = withCertificates(config, strings.FieldsFunc(string(variables), func(r rune) bool { return r == 0 }))
	}
	if err != nil {
		return fmt.Errorf("give a container the run's certificates: %w", err)
	}
	return os.WriteFile(path, config, 0o644)
}

// object is JSON whose other fields must stay as they are.
type object map[string]json.RawMessage

// withCertificates adds a mount, and each of the variables that the container does not set itself.
func withCertificates(config []byte, variables []string) ([]byte, error) {
	var known struct {
		Mounts  []json.RawMessage
		Process struct{ Env []string }
	}
	var whole object
	var parts struct{ Process object }
	if err := errors.Join(json.Unmarshal(config, &known), json.Unmarshal(config, &whole), json.Unmarshal(config, &parts)); err != nil {
		return nil, err
	}
	if parts.Process == nil {
		return nil, errors.New("its configuration has no process")
	}
	env := known.Process.Env
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") }) {
			env = append(env, variable)
		}
	}
	const mount = `{"destination":"` + containerDir + `","source":"` + layout.OwnDir + `","type":"bind","options":["rbind","ro"]}`
	// What was just decoded can be encoded.
	parts.Process["env"], _ = json.Marshal(env)
	whole["process"], _ = json.Marshal(parts.Process)
	whole["mounts"], _ = json.Marshal(append(known.Mounts, json.RawMessage(mount)))
	return json.Marshal(whole)
}

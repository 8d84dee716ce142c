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
	case $previous in --bundle | --process) ` + ownBinary + ` --internal-role=` + string(RuncRole) + ` $previous "$argument" || exit ;; esac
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

// RuncMain takes one of runc's options with its value, and changes the file that it names. That is
// the configuration in a container's bundle, or one more process for a container, as of `docker exec`.
func RuncMain(args []string) error {
	variables, err := os.ReadFile(variablesFile)
	if err != nil || len(args) != 2 {
		return reexec.ErrStartedByHand
	}
	path, change := args[1], withVariables
	if args[0] == "--bundle" {
		path, change = filepath.Join(path, "config.json"), withCertificates
	}
	config, err := os.ReadFile(path)
	if err == nil {
		config, err = change(config, strings.FieldsFunc(string(variables), func(r rune) bool { return r == 0 }))
	}
	if err != nil {
		return fmt.Errorf("give a container the run's certificates: %w", err)
	}
	return os.WriteFile(path, config, 0o644)
}

// object is JSON whose other fields must stay as they are.
type object map[string]json.RawMessage

// withCertificates adds a mount and the variables to a container's configuration.
func withCertificates(config []byte, variables []string) ([]byte, error) {
	var known struct{ Mounts []json.RawMessage }
	var whole object
	if err := errors.Join(json.Unmarshal(config, &known), json.Unmarshal(config, &whole)); err != nil {
		return nil, err
	}
	process, err := withVariables(whole["process"], variables)
	if err != nil {
		return nil, err
	}
	const mount = `{"destination":"` + containerDir + `","source":"` + layout.OwnDir + `","type":"bind","options":["rbind","ro"]}`
	whole["process"] = process
	whole["mounts"], _ = json.Marshal(append(known.Mounts, json.RawMessage(mount))) // what was just decoded can be encoded
	return json.Marshal(whole)
}

// withVariables adds to a process each of the variables that it does not set itself.
func withVariables(process []byte, variables []string) ([]byte, error) {
	var known struct{ Env []string }
	var whole object
	if errors.Join(json.Unmarshal(process, &known), json.Unmarshal(process, &whole)) != nil || whole == nil {
		return nil, errors.New("its configuration has no valid process")
	}
	env := known.Env
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") }) {
			env = append(env, variable)
		}
	}
	whole["env"], _ = json.Marshal(env) // strings can be encoded
	return json.Marshal(whole)
}

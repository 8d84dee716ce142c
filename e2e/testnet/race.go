package testnet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"
)

// A data race must fail the tests whichever process it is in. Status and stderr
// do not tell: nobody reads those of the helper, init or the keeper, and many
// tests expect a failure or kill the process. So races are noticed in two ways
// that need nothing from the test or from Postern's code.
//
// The binary copies each report to RaceLog as it prints it (testdata/racehooks.c).
// A container has a /dev of its own and cannot do that, so the kernel also notes
// how every process of the tests' PID namespace ends.
const (
	// raceVariable names a binary built with the detector, to test in place of a fresh build.
	raceVariable = "POSTERN_TEST_RACE_BINARY"
	// RaceLog is a path that every box shares with its host, and that no test uses otherwise.
	RaceLog = "/dev/full"
	exitLog = "/run/exits"
	// raceStatus is how the detector ends a process.
	raceStatus = 66
)

// UnderRace reports whether the postern under test has the race detector.
func UnderRace() bool { return raceBinary() != "" }

func raceBinary() string { return os.Getenv(raceVariable) }

// watchForRaces starts both logs. They end with the tests' namespaces.
func watchForRaces() error {
	if err := cover(RaceLog, nil); err != nil {
		return err
	}
	if err := os.Chmod(coverSource(RaceLog), 0o666); err != nil {
		return err
	}
	if err := checkRaceHooks(); err != nil {
		return err
	}
	if err := os.WriteFile(exitLog, nil, 0o600); err != nil {
		return err
	}
	return os.NewSyscallError("acct", unix.Acct(exitLog))
}

// checkRaceHooks has the detector print its help. Without this check, a Go
// release that dropped the hooks would make every run look clean.
func checkRaceHooks() error {
	cmd := exec.Command(Binary(), "version")
	cmd.Env = []string{"GORACE=help=1"}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", raceBinary(), err, output)
	}
	logged, err := os.ReadFile(RaceLog)
	if err != nil {
		return err
	}
	if !bytes.Contains(logged, []byte("halt_on_error")) {
		return fmt.Errorf("%s does not log its races; build it with `make test-race`", raceBinary())
	}
	return os.Truncate(RaceLog, 0)
}

// racesFound returns an error that holds every report so far, or nil.
func racesFound() error {
	reports, err := os.ReadFile(RaceLog)
	if err != nil {
		return err
	}
	if len(reports) > 0 {
		return fmt.Errorf("the race detector reported:\n%s", reports)
	}
	halted, err := programsThatExitedWith(raceStatus)
	if err != nil {
		return err
	}
	if len(halted) > 0 {
		return fmt.Errorf("the race detector ended %q, probably in a container, whose log then has the report", halted)
	}
	return nil
}

// exitRecord is struct acct_v3 of acct(5).
type exitRecord struct {
	Flags, Version uint8
	_              uint16
	Status         unix.WaitStatus
	_              [40]byte
	Program        [16]byte
}

func programsThatExitedWith(status int) ([]string, error) {
	log, err := os.ReadFile(exitLog)
	if err != nil {
		return nil, err
	}
	if len(log) == 0 {
		return nil, errors.New("the kernel noted no process's exit")
	}
	var programs []string
	for raw := range slices.Chunk(log, binary.Size(exitRecord{})) {
		var exit exitRecord
		if _, err := binary.Decode(raw, binary.NativeEndian, &exit); err != nil {
			return nil, err
		}
		if exit.Version != 3 {
			return nil, fmt.Errorf("the kernel notes exits in version %d of acct(5), not in 3", exit.Version)
		}
		if exit.Status.ExitStatus() == status {
			programs = append(programs, unix.ByteSliceToString(exit.Program[:]))
		}
	}
	return programs, nil
}

package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/hostpath"
)

// atLeast compares the start of a version, such as "6.1.0-18-amd64", with MAJOR.MINOR.
func atLeast(version string, major, minor int) bool {
	found := make([]int, 2)
	_, err := fmt.Sscanf(version, "%d.%d", &found[0], &found[1])
	return err == nil && slices.Compare(found, []int{major, minor}) >= 0
}

func checkKernel() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release := unix.ByteSliceToString(name.Release[:])
	if !atLeast(release, 5, 12) {
		return "", fmt.Errorf("this is Linux %s, and Postern needs 5.12 or later", release)
	}
	return "Linux " + release, nil
}

func findBwrap(sources policy.Sources) (string, error) {
	return hostpath.LookPath("bwrap", sources.Writable(policy.Policy{}))
}

func checkBwrap(ctx context.Context, sources policy.Sources) (string, error) {
	path, err := findBwrap(sources)
	if err != nil {
		return "", err
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s does not run: %w", path, err)
	}
	version := strings.TrimPrefix(strings.TrimSpace(string(output)), "bubblewrap ")
	if !atLeast(version, 0, 8) {
		return "", fmt.Errorf("%s is version %.40s, and Postern needs 0.8 or later", path, version)
	}
	return path + " " + version, nil
}

// checkSeccomp offers no filter at all, which a kernel with filters calls a bad address.
func checkSeccomp() (string, error) {
	if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0); !errors.Is(err, unix.EFAULT) {
		return "", fmt.Errorf("the kernel takes no filter: %w", err)
	}
	return "the kernel takes filters", nil
}

func checkTrial(ctx context.Context, sources policy.Sources, t tier) (string, error) {
	var output bytes.Buffer
	err := runTrial(ctx, sources, t, &output)
	if printed := strings.TrimSpace(output.String()); err != nil && printed != "" {
		err = errors.Join(err, errors.New(printed))
	}
	if err != nil {
		return "", err
	}
	return "one request passed; a name, an address and UDP were refused and recorded", nil
}

// checkWritable asks about the nearest folder that exists, and makes none.
func checkWritable(dir string) (string, error) {
	existing := dir
	for isAbsent(existing) {
		existing = filepath.Dir(existing)
	}
	if err := unix.Access(existing+"/.", unix.W_OK|unix.X_OK); err != nil {
		return "", fmt.Errorf("cannot write to %s: %w", existing, err)
	}
	return dir, nil
}

func isAbsent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

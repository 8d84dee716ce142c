package kernel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
)

// The programs are named in full, since a task may have written to a folder on PATH.
const (
	aptCache = "/usr/bin/apt-cache"
	aptGet   = "/usr/bin/apt-get"
	dpkgDeb  = "/usr/bin/dpkg-deb"
)

const unpackByHand = "Unpack your distribution's kernel package, and name that folder with --vm-kernel"

// ErrNoApt says that the distribution's kernel cannot be downloaded on this machine.
var ErrNoApt = errors.New("this machine has no apt to download a kernel with")

// download fetches the packages of the distribution's kernel for virtual machines. Apt checks their signatures.
func download(ctx context.Context, dir string, progress io.Writer) ([]string, error) {
	if _, err := os.Stat(aptGet); err != nil {
		return nil, cure.With(ErrNoApt, unpackByHand)
	}
	const debians, ubuntus = "linux-image-cloud-amd64", "linux-image-virtual"
	names := partsOf(ctx, debians)
	if len(names) == 0 {
		names = partsOf(ctx, ubuntus)
	}
	if len(names) == 0 {
		return nil, cure.With(fmt.Errorf("apt knows neither %s nor %s", debians, ubuntus),
			"Run `sudo apt-get update`, or name a kernel's .deb files after `postern vm setup`")
	}
	cmd := exec.CommandContext(ctx, aptGet, append([]string{"download"}, names...)...)
	cmd.Dir = dir
	cmd.Stdout = progress
	cmd.Stderr = progress
	if err := cmd.Run(); err != nil {
		return nil, cure.With(fmt.Errorf("apt-get could not download %s: %w", strings.Join(names, " and "), err),
			"Check your network. If apt's lists are old, run `sudo apt-get update`")
	}
	entries, err := os.ReadDir(dir)
	var packages []string
	for _, entry := range entries {
		packages = append(packages, filepath.Join(dir, entry.Name()))
	}
	return packages, err
}

// partsOf returns the packages with an image or modules that a package depends on, directly or not.
func partsOf(ctx context.Context, name string) []string {
	var parts []string
	for pending := []string{name}; len(pending) > 0; pending = pending[1:] {
		cmd := exec.CommandContext(ctx, aptCache, "depends", "--important", pending[0])
		cmd.Env = append(os.Environ(), "LC_ALL=C")
		listing, _ := cmd.Output() // it fails for a package that apt does not know
		for _, part := range partsListed(string(listing)) {
			if !slices.Contains(parts, part) {
				parts = append(parts, part)
				pending = append(pending, part)
			}
		}
	}
	return parts
}

// partsListed reads the output of `apt-cache depends`.
func partsListed(listing string) []string {
	var parts []string
	for line := range strings.Lines(listing) {
		name, isDependency := strings.CutPrefix(strings.TrimSpace(line), "Depends: ")
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if isDependency && slices.ContainsFunc([]string{"linux-image-", "linux-modules-", "linux-binary-"}, hasPrefix) {
			parts = append(parts, name)
		}
	}
	return parts
}

// unpack runs none of the packages' scripts.
func unpack(ctx context.Context, packages []string, tree string) error {
	if _, err := os.Stat(dpkgDeb); err != nil {
		return cure.With(errors.New("this machine has no dpkg-deb to unpack a package with"), unpackByHand)
	}
	for _, path := range packages {
		complaint, err := exec.CommandContext(ctx, dpkgDeb, "--extract", "--", path, tree).CombinedOutput()
		if err != nil {
			return fmt.Errorf("cannot unpack %s: %w: %s", path, err, strings.TrimSpace(string(complaint)))
		}
	}
	return nil
}

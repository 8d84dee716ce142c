// Package kernel finds the kernel that a guest boots, and makes its initramfs.
// A kernel is a distribution's package, unpacked: an image and a tree of modules.
package kernel

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/xdg"
)

// Kernel is a kernel whose image is open. It must be closed.
type Kernel struct {
	Image   *os.File
	Version string
	// Digest is the image's SHA-256, as "sha256:" and hexadecimal digits.
	Digest string
	// Source is the folder that holds the kernel. It is "/" for the host's own.
	Source string

	// modules is the folder of this version's modules.
	modules string
}

// ErrNone says that no kernel was named or set up, and that the host's own cannot be read.
var ErrNone = errors.New("there is no kernel for the guest")

// Find returns the kernel in dir. If dir is "", it returns the one that Setup stored, or
// else the host's. It refuses a kernel that a task could change, given the writable folders.
func Find(dir string, dirs xdg.Dirs, writable []string) (*Kernel, error) {
	if err := checkArchitecture(); err != nil {
		return nil, err
	}
	if dir != "" {
		kernel, err := open(dir, writable)
		if strings.HasSuffix(dir, ".deb") {
			err = cure.With(err, "To use a .deb file, run `postern vm setup %s`", dir)
		}
		return kernel, cure.With(err, "Give --vm-kernel an unpacked kernel package, with boot/ and lib/modules/, outside the workspace")
	}
	if IsSetUp(dirs) {
		kernel, err := open(storeDir(dirs), nil) // no task sees Postern's state
		return kernel, cure.With(err, "Run `postern vm setup` again")
	}
	kernel, err := open("/", writable)
	if err != nil {
		return nil, cure.With(ErrNone, "Run `postern vm setup`, which needs no root, or name an unpacked kernel package with --vm-kernel")
	}
	return kernel, nil
}

func checkArchitecture() error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("the VM tier needs an amd64 machine, and this one is %s", runtime.GOARCH)
	}
	return nil
}

// Close closes the image.
func (k *Kernel) Close() { k.Image.Close() }

// open returns the newest kernel in dir whose image can be read.
func open(dir string, writable []string) (*Kernel, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("cannot find the guest's kernel: %w", err)
	}
	failure := fmt.Errorf("%s holds no kernel with modules", dir)
	for _, modules := range moduleFolders(dir) {
		kernel := &Kernel{Version: filepath.Base(modules), Source: dir, modules: modules}
		image, err := kernel.findImage()
		if err == nil {
			err = errors.Join(checkOutOfReach(image, writable), checkOutOfReach(modules, writable))
		}
		if err == nil {
			err = kernel.openImage(image)
		}
		if err == nil {
			return kernel, nil
		}
		failure = err
	}
	return nil, failure
}

// moduleFolders returns the folder of each version's modules, the newest first.
func moduleFolders(dir string) []string {
	var folders []string
	for _, parent := range []string{"lib/modules", "usr/lib/modules"} {
		entries, _ := os.ReadDir(filepath.Join(dir, parent)) // a package has only one of the two
		for _, entry := range entries {
			folders = append(folders, filepath.Join(dir, parent, entry.Name()))
		}
	}
	slices.SortStableFunc(folders, func(a, b string) int {
		return slices.Compare(numbersIn(filepath.Base(b)), numbersIn(filepath.Base(a)))
	})
	return folders
}

func numbersIn(version string) []int {
	var numbers []int
	for digits := range strings.FieldsFuncSeq(version, func(r rune) bool { return r < '0' || r > '9' }) {
		number, _ := strconv.Atoi(digits) // one that is too long counts as the largest
		numbers = append(numbers, number)
	}
	return numbers
}

// findImage looks where Debian and Ubuntu keep the image, and then where Fedora and Arch do.
func (k *Kernel) findImage() (string, error) {
	places := []string{filepath.Join(k.Source, "boot", "vmlinuz-"+k.Version), filepath.Join(k.modules, "vmlinuz")}
	for _, path := range places {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
	}
	return "", fmt.Errorf("the kernel's image %s is missing", places[0])
}

func checkOutOfReach(path string, writable []string) error {
	trace, err := hostpath.Resolve(path)
	if err == nil && trace.Touches(writable) {
		return fmt.Errorf("a task could change %s, and so choose the next run's kernel", path)
	}
	return err
}

func (k *Kernel) openImage(path string) error {
	image, err := os.Open(path)
	if err != nil {
		return err
	}
	k.Digest, err = digest(image)
	if err != nil {
		image.Close()
		return err
	}
	k.Image = image
	return nil
}

// digest also checks for the mark of a bootable image, since QEMU's complaint about another file is obscure.
func digest(image *os.File) (string, error) {
	const mark, markOffset = "HdrS", 0x202
	found := make([]byte, len(mark))
	if _, err := image.ReadAt(found, markOffset); err != nil || string(found) != mark {
		return "", fmt.Errorf("%s is not a Linux image for amd64", image.Name())
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, image); err != nil {
		return "", err
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), nil
}

package kernel

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cavaliergopher/cpio"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/sys/reexec"
)

// Where things are in the initramfs.
const (
	// InitPath is Postern's own binary.
	InitPath = "/init"
	// ModulesDir holds the modules, whose names sort in the order in which they must be loaded.
	ModulesDir = "/modules"
	// LibraryDir holds the libraries of a binary that is not static.
	LibraryDir = "/lib"
)

// Initramfs returns an archive in memory that holds Postern and the modules that the guest needs.
// It is not compressed, since the guest would take longer to unpack it than to copy it.
func (k *Kernel) Initramfs(root bool) (*os.File, error) {
	modules, err := k.modulesFor(root)
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("initramfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "initramfs")
	a := archive{writer: cpio.NewWriter(file), folders: map[string]bool{"/": true}}
	if err := errors.Join(a.addPostern(), a.addModules(modules), a.writer.Close()); err != nil {
		file.Close()
		return nil, fmt.Errorf("make the guest's initramfs: %w", err)
	}
	return file, nil
}

type archive struct {
	writer  *cpio.Writer
	folders map[string]bool
}

func (a archive) addModules(modules []module) error {
	for i, m := range modules {
		if err := a.addFile(fmt.Sprintf("%s/%03d-%s", ModulesDir, i, m.name), m.content); err != nil {
			return err
		}
	}
	return nil
}

func (a archive) addPostern() error {
	self, err := reexec.OpenSelf()
	if err != nil {
		return err
	}
	defer self.Close()
	program, err := elf.NewFile(self)
	if err != nil {
		return err
	}
	var size uint64
	for _, segment := range program.Progs {
		size = max(size, segment.Off+segment.Filesz)
		if segment.Type != elf.PT_INTERP {
			continue
		}
		if err := a.addLibraries(segment); err != nil {
			return err
		}
	}
	// What follows the last segment is for debuggers, and is a third of the file.
	if err := a.startFile(InitPath, int64(size)); err != nil {
		return err
	}
	_, err = io.CopyN(a.writer, self, int64(size))
	return err
}

// addLibraries adds the loader and the libraries that this process runs with. A binary from `go install` has some.
func (a archive) addLibraries(loaderName *elf.Prog) error {
	name, err := io.ReadAll(loaderName.Open())
	if err != nil {
		return err
	}
	loader := unix.ByteSliceToString(name)
	sources := map[string]string{loader: loader}
	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	for field := range strings.FieldsSeq(string(mappings)) {
		if filepath.IsAbs(field) && strings.Contains(filepath.Base(field), ".so") {
			sources[filepath.Join(LibraryDir, filepath.Base(field))] = field
		}
	}
	for path, source := range sources {
		content, err := os.ReadFile(source)
		if err == nil {
			err = a.addFile(path, content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a archive) addFile(path string, content []byte) error {
	if err := a.startFile(path, int64(len(content))); err != nil {
		return err
	}
	_, err := a.writer.Write(content)
	return err
}

func (a archive) startFile(path string, size int64) error {
	if err := a.addFolder(filepath.Dir(path)); err != nil {
		return err
	}
	return a.writer.WriteHeader(&cpio.Header{Name: path[1:], Mode: cpio.TypeReg | 0o755, Size: size})
}

func (a archive) addFolder(path string) error {
	if a.folders[path] {
		return nil
	}
	a.folders[path] = true
	if err := a.addFolder(filepath.Dir(path)); err != nil {
		return err
	}
	return a.writer.WriteHeader(&cpio.Header{Name: path[1:], Mode: cpio.TypeDir | 0o755})
}

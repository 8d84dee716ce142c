package kernel

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cavaliergopher/cpio"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/postern/postern/internal/sys/xdg"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write compresses the content as the path's extension says.
func write(t *testing.T, path string, content []byte) {
	t.Helper()
	var packed bytes.Buffer
	var packer io.WriteCloser
	switch filepath.Ext(path) {
	case ".xz":
		packer, _ = xz.NewWriter(&packed)
	case ".zst":
		packer, _ = zstd.NewWriter(&packed)
	case ".gz":
		packer = gzip.NewWriter(&packed)
	}
	if packer != nil {
		_, err := packer.Write(content)
		must(t, errors.Join(err, packer.Close()))
		content = packed.Bytes()
	}
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)))
}

func image() []byte { return append(make([]byte, 0x202), "HdrS"...) }

// moduleNeeding returns an ELF file that has only a .modinfo section, which also holds the sections' names.
func moduleNeeding(dependencies string) []byte {
	const headerSize, sectionSize = 64, 64
	info := "\x00.modinfo\x00depends=" + dependencies + "\x00"
	header := elf.Header64{Version: 1, Shoff: headerSize, Shentsize: sectionSize, Shnum: 2, Shstrndx: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	sections := [2]elf.Section64{1: {Name: 1, Type: uint32(elf.SHT_STRTAB), Off: headerSize + 2*sectionSize, Size: uint64(len(info))}}
	file, _ := binary.Append(nil, binary.LittleEndian, header)
	file, _ = binary.Append(file, binary.LittleEndian, sections)
	return append(file, info...)
}

// writeKernel lays a kernel out as Debian's package does, which is also the first stored format.
func writeKernel(t *testing.T, dir, version string) {
	t.Helper()
	write(t, dir+"/boot/vmlinuz-"+version, image())
	modules := dir + "/lib/modules/" + version
	write(t, modules+"/modules.builtin", []byte("kernel/drivers/virtio_console.ko\nkernel/virtio.ko\n"))
	for name, dependencies := range map[string]string{
		"virtio_pci.ko": "virtio,virtio-ring", "virtio_ring.ko.gz": "", "fs/virtiofs.ko.xz": "fuse,virtio_ring", "fs/fuse.ko.zst": "",
		"virtio_net.ko": "virtio", "virtio-rng.ko": "", "unused.ko": "",
	} {
		write(t, modules+"/kernel/"+name, moduleNeeding(dependencies))
	}
}

func TestAStoredKernelOfTheFirstFormatBootsWithItsModulesInOrder(t *testing.T) {
	dirs := xdg.Dirs{State: t.TempDir()}
	writeKernel(t, dirs.State+"/vm/kernel-v1", "6.9.0-1")
	writeKernel(t, dirs.State+"/vm/kernel-v1", "6.12.0-1")
	kernel, err := Find("", dirs, nil)
	must(t, err)
	defer kernel.Close()
	if kernel.Version != "6.12.0-1" || kernel.Digest != fmt.Sprintf("sha256:%x", sha256.Sum256(image())) {
		t.Errorf("found %+v", kernel)
	}
	initramfs, err := kernel.Initramfs(false)
	must(t, err)
	defer initramfs.Close()
	var names []string
	archive := cpio.NewReader(io.NewSectionReader(initramfs, 0, 1<<40))
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		must(t, err)
		if header.Name == "init" || strings.HasPrefix(header.Name, "modules/") {
			names = append(names, filepath.Base(header.Name))
		}
	}
	want := []string{"init", "000-virtio_ring", "001-virtio_pci", "002-fuse", "003-virtiofs", "004-virtio_net", "005-virtio_rng"}
	if !slices.Equal(names, want) {
		t.Errorf("the initramfs has %q, want %q", names, want)
	}
	if _, err := kernel.Initramfs(true); err == nil || !strings.Contains(err.Error(), "lacks the module virtio_blk") {
		t.Errorf("a kernel without a disk driver gave %v", err)
	}
}

func TestKernelsThatAreRefused(t *testing.T) {
	good, empty, junk, linked := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	writeKernel(t, good, "6.1")
	writeKernel(t, junk, "6.1")
	write(t, junk+"/boot/vmlinuz-6.1", []byte("text"))
	write(t, linked+"/boot/vmlinuz-6.1", image())
	must(t, os.Symlink(good+"/lib", linked+"/lib"))
	for dir, want := range map[string]string{
		good: "a task could change", linked: "a task could change", empty: "holds no kernel",
		empty + "/absent": "no such file", junk: "is not a Linux image",
	} {
		if _, err := Find(dir, xdg.Dirs{}, []string{good}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheImageMayLieWithTheModules(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/usr/lib/modules/6.14.2-arch1/vmlinuz", image())
	kernel, err := Find(dir, xdg.Dirs{}, nil)
	must(t, err)
	kernel.Close()
}

func TestPartsListed(t *testing.T) {
	const listing = "linux-image-6.8.0-50-generic\n  Depends: kmod\n    kmod:i386\n  Depends: linux-base\n  Depends: linux-modules-6.8.0-50-generic\n"
	if got := partsListed(listing); !slices.Equal(got, []string{"linux-modules-6.8.0-50-generic"}) {
		t.Fatal(got)
	}
}

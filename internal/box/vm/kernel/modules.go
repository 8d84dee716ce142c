package kernel

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// A guest has no modprobe. Its init loads the modules below, and what they depend on.
const (
	// Every guest needs these.
	deviceModules = "virtio_pci virtio_console virtiofs virtio_net"
	// These give random numbers, and name the process behind a socket. A guest boots without them.
	helpfulModules = "virtio_rng tcp_diag udp_diag"
	// A guest with a root task needs these for its throwaway system.
	overlayModules = "virtio_blk ext4 overlay"
	// Container engines want these, whichever of them the kernel has.
	engineModules = "veth bridge br_netfilter tun loop binfmt_misc nf_conntrack_netlink nft_compat nft_chain_nat nft_counter " +
		"nft_ct nft_nat nft_masq nft_fib_inet iptable_filter iptable_nat iptable_raw " +
		"xt_tcpudp xt_addrtype xt_conntrack xt_nat xt_MASQUERADE xt_mark xt_comment xt_multiport xt_set ip_set_hash_net"
)

// module is a module's file, unpacked.
type module struct {
	name, path string
	content    []byte
}

// moduleTree works out which modules to load. An unpacked package has no modules.dep, so it reads each module's own list.
type moduleTree struct {
	paths map[string]string // by name
	// settled holds the modules that are built in or chosen.
	settled map[string]bool
	chosen  []module
}

// modulesFor returns the modules that a guest loads, each after those that it depends on.
func (k *Kernel) modulesFor(root bool) ([]module, error) {
	tree, err := readModuleTree(k.modules)
	if err != nil {
		return nil, err
	}
	needed, wanted := strings.Fields(deviceModules), strings.Fields(helpfulModules)
	if root {
		needed = append(needed, strings.Fields(overlayModules)...)
		wanted = append(wanted, strings.Fields(engineModules)...)
	}
	wanted = slices.DeleteFunc(wanted, func(name string) bool { return tree.paths[name] == "" })
	for _, name := range slices.Concat(needed, wanted) {
		if err := tree.choose(name); err != nil {
			return nil, fmt.Errorf("kernel %s cannot run a guest: %w", k.Version, err)
		}
	}
	return tree.chosen, nil
}

func readModuleTree(dir string) (*moduleTree, error) {
	tree := &moduleTree{paths: make(map[string]string), settled: make(map[string]bool)}
	builtIn, err := os.ReadFile(filepath.Join(dir, "modules.builtin"))
	if err != nil {
		return nil, err
	}
	for path := range strings.FieldsSeq(string(builtIn)) {
		tree.settled[moduleName(path)] = true
	}
	err = filepath.WalkDir(filepath.Join(dir, "kernel"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(entry.Name(), ".ko") {
			tree.paths[moduleName(path)] = path
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) { // everything may be built in
		return tree, nil
	}
	return tree, err
}

// moduleName turns a module's path, or another spelling of its name, into the name that the kernel uses.
func moduleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

func (t *moduleTree) choose(name string) error {
	if t.settled[name] {
		return nil
	}
	t.settled[name] = true
	path, exists := t.paths[name]
	if !exists {
		return fmt.Errorf("it lacks the module %s", name)
	}
	content, err := unpackModule(path)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	dependencies, err := dependenciesOf(content)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	for _, dependency := range dependencies {
		if err := t.choose(moduleName(dependency)); err != nil {
			return err
		}
	}
	t.chosen = append(t.chosen, module{name: name, path: path, content: content})
	return nil
}

func unpackModule(path string) ([]byte, error) {
	packed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var reader io.Reader
	switch filepath.Ext(path) {
	case ".xz":
		reader, err = xz.NewReader(bytes.NewReader(packed))
	case ".gz":
		reader, err = gzip.NewReader(bytes.NewReader(packed))
	case ".zst":
		reader, err = zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
	default:
		return packed, nil
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func dependenciesOf(content []byte) ([]string, error) {
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	section := file.Section(".modinfo")
	if section == nil {
		return nil, errors.New("it is not a kernel module")
	}
	info, err := section.Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, found := strings.CutPrefix(field, "depends="); found && list != "" {
			return strings.Split(list, ","), nil
		}
	}
	return nil, err
}

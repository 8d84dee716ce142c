package preset

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/postern/postern/internal/sys/hostpath"
)

// cargoDefaultSource is the key of the default registry in Cargo's configuration.
const cargoDefaultSource = "crates-io"

// cargoConfig is the part of Cargo's configuration that says where crates come from.
type cargoConfig struct {
	Source     map[string]cargoSource `toml:"source,omitempty"`
	Registries map[string]cargoSource `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith   string `toml:"replace-with,omitempty"`
	Registry      string `toml:"registry,omitempty"`
	Index         string `toml:"index,omitempty"`
	Directory     string `toml:"directory,omitempty"`
	LocalRegistry string `toml:"local-registry,omitempty"`
}

// findCargo reads files, because stable Cargo has no command that prints its configuration.
func findCargo(u user, r *registries) error {
	env := make(map[string]string)
	for _, entry := range u.environment("CARGO_") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	home := env["CARGO_HOME"]
	if !filepath.IsAbs(home) {
		home = filepath.Join(u.home, ".cargo")
	}
	config, err := readCargoConfig(u, home)
	if err != nil {
		return err
	}
	indexes := cargoIndexes{registries: r, inUse: make(map[string]bool)}
	indexes.allowSources(config.Source)
	indexes.allowSources(config.Registries)
	for name, value := range env {
		if strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
			r.set(name, indexes.allow(value))
		}
	}
	// The cache tells where crates are downloaded from. A cached index that the
	// configuration does not name is taken for the default one.
	usesDefault := config.Source[cargoDefaultSource].ReplaceWith == ""
	sawDefault := false
	for host, downloads := range cachedCargoIndexes(u, home) {
		if usesDefault && !indexes.inUse[host] {
			sawDefault = true
			r.allow("https://" + host)
		}
		if usesDefault || indexes.inUse[host] {
			r.allow(downloads)
		}
	}
	if usesDefault && !sawDefault {
		return fmt.Errorf("%s names no mirror and has no cached index; `cargo fetch` outside the box makes one", home)
	}
	r.policy.HomeFiles[".cargo/config.toml"], err = toml.Marshal(config)
	return err
}

// cargoIndexes allows the indexes that Cargo's configuration names, and notes their hosts.
type cargoIndexes struct {
	registries *registries
	inUse      map[string]bool // by host name
}

func (c cargoIndexes) allow(address string) string {
	if parsed, err := url.Parse(address); err == nil {
		c.inUse[parsed.Hostname()] = true
	}
	return c.registries.allow(address)
}

// allowSources also rewrites the sources for use in the box.
func (c cargoIndexes) allowSources(sources map[string]cargoSource) {
	for name, source := range sources {
		if source.ReplaceWith == "" {
			source.Registry = c.allow(source.Registry)
			source.Index = c.allow(source.Index)
		} else {
			source.Registry = withoutUser(source.Registry)
		}
		if source == (cargoSource{}) {
			delete(sources, name)
		} else {
			sources[name] = source
		}
	}
}

func withoutUser(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	parsed.User = nil
	return parsed.String()
}

func readCargoConfig(u user, home string) (cargoConfig, error) {
	var config cargoConfig
	for _, name := range []string{"config", "config.toml"} { // Cargo's own order
		path := filepath.Join(home, name)
		if err := u.checkConfig(path); err != nil {
			return config, err
		}
		text, err := hostpath.ReadFile(path, maxConfigSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = toml.Unmarshal(text, &config)
		}
		if err != nil {
			return config, fmt.Errorf("cannot read %s: %w", path, err)
		}
		break
	}
	return config, nil
}

// cachedCargoIndexes maps the host of each sparse index that Cargo has
// fetched to the URL that its crates are downloaded from.
func cachedCargoIndexes(u user, home string) map[string]string {
	indexes := make(map[string]string)
	dir := filepath.Join(home, "registry", "index")
	entries, _ := os.ReadDir(dir) // without a cache there are none
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name(), "config.json")
		hashAt := strings.LastIndexByte(entry.Name(), '-') // the name is HOST-HASH
		if hashAt <= 0 || u.controlled(path) {
			continue
		}
		var index struct {
			Downloads string `json:"dl"`
		}
		text, err := hostpath.ReadFile(path, maxConfigSize)
		if err == nil && json.Unmarshal(text, &index) == nil {
			indexes[entry.Name()[:hashAt]] = index.Downloads
		}
	}
	return indexes
}

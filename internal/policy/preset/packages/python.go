package packages

import (
	_ "embed" // for the script
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy/preset/usertools"
	"github.com/postern/postern/internal/sys/hostpath"
)

//go:embed pip_defaults.py
var pipScript string

// pythonDefaults is what the script prints.
type pythonDefaults struct {
	Prefix string `json:"prefix"`
	Index  string `json:"index"`
	// FileHost is the other host from which the default index serves its files.
	FileHost string `json:"file_host"`
}

// pythonSetup is what pip and uv are set to use. The user may have either, or both.
type pythonSetup struct {
	*registries
	user     usertools.User
	defaults pythonDefaults
	pip      pipConfig
	uv       uvConfig
}

func readPython(u usertools.User, r *registries) (pythonSetup, error) {
	p := pythonSetup{registries: r, user: u, defaults: askPip(u)}
	if p.defaults.Index == "" {
		p.defaults.Index, p.defaults.FileHost = askUv(u)
	}
	var err error
	p.pip, err = readPipConfig(u, r, p.defaults.Prefix)
	if err != nil {
		return p, err
	}
	p.uv, err = readUvConfig(u, r)
	if err != nil {
		return p, err
	}
	if !p.uv.choosesIndexes() {
		p.uv.adopt(p.pip)
	}
	r.relay(p.defaults.Index)
	r.ownTLS = slices.Concat(r.ownTLS, strings.Fields(p.pip["trusted-host"]), p.uv.InsecureHost)
	r.hasClientCertificate = p.pip["client-cert"] != "" || os.Getenv("SSL_CLIENT_CERT") != ""
	return p, r.readNetrc(u)
}

// askPip returns what it can learn. A user of uv need have neither pip nor a python3.
func askPip(u usertools.User) pythonDefaults {
	// Without -S, Python would import from a project that is installed as editable.
	args := append([]string{"-I", "-S", "-c", pipScript}, u.Writable...)
	var defaults pythonDefaults
	output, _ := u.Ask(u.Environment("PIP_"), "python3", args...)
	_ = json.Unmarshal(output, &defaults)
	return defaults
}

// askUv finds the default index in uv's help. uv does not know that index's
// file host, but its cache holds the index's replies. Either may be "".
func askUv(u usertools.User) (index, fileHost string) {
	help, _ := u.Ask(u.Environment("UV_CACHE_DIR"), "uv", "pip", "install", "--help")
	match := regexp.MustCompile(`by\s+default:\s+<(https://\S+)>`).FindSubmatch(help)
	if match == nil {
		return "", ""
	}
	cache, _ := u.Ask(u.Environment("UV_CACHE_DIR"), "uv", "cache", "dir")
	replies, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(cache)), "simple-v*/pypi/*"))
	fileURL := regexp.MustCompile(`https://([a-z0-9.-]+)/packages/`)
	for _, path := range replies {
		if u.IsControlled(path) {
			continue
		}
		reply, _ := hostpath.ReadFile(path, usertools.MaxConfigSize) // a smaller one will do
		if host := fileURL.FindSubmatch(reply); host != nil {
			return string(match[1]), string(host[1])
		}
	}
	return string(match[1]), ""
}

func (p pythonSetup) orDefault(index string) (string, error) {
	switch {
	case index != "":
		return index, nil
	case p.defaults.Index == "":
		return "", errors.New("no mirror is set, and there is neither a python3 with pip nor a uv to name the default index")
	case p.defaults.FileHost == "":
		return "", errors.New("there is no pip, and uv has cached nothing from the default index; install one package with uv outside the box")
	}
	return p.defaults.Index, nil
}

// allowIndex returns the index's URL for the box. own is as for allowWithNetrc.
func (p pythonSetup) allowIndex(address string, own account) string {
	if p.defaults.FileHost != "" && hostOf(address) == hostOf(p.defaults.Index) {
		p.allowPlain("https://" + p.defaults.FileHost)
	}
	return p.allowWithNetrc(address, own)
}

package roots

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/gitconfig"
	"github.com/postern/postern/internal/sys/hostpath"
)

// bundleVariables each name a bundle of roots to some tool.
var bundleVariables = []string{
	"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CODEX_CA_CERTIFICATE", "NODE_EXTRA_CA_CERTS",
	"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "HEX_CACERTS_PATH", "COMPOSER_CAFILE",
}

// otherVariables name roots too, but the box needs none of them set: each tool also reads one of the above.
var otherVariables = []string{
	"SSL_CERT_DIR", "GIT_SSL_CAPATH", "npm_config_cafile", "NPM_CONFIG_CAFILE", "YARN_CAFILE", "YARN_HTTPS_CA_FILE_PATH",
	"BUNDLE_SSL_CA_CERT", "CONDA_SSL_VERIFY",
}

// BundleVariables returns the variables that name a bundle of roots, whatever the machine's settings.
func BundleVariables() []string { return slices.Clone(bundleVariables) }

// Variables returns those that must name the box's bundle, for every tool to use it.
func (r *Roots) Variables() []string {
	// A cafile takes the place of all that Node trusts, and the box may show the file that sets it.
	if r.npmHasOwn {
		return append(slices.Clone(bundleVariables), "npm_config_cafile")
	}
	return bundleVariables
}

// setting is one place where a tool was told of a file or a folder of certificates.
type setting struct {
	path string // absolute
	// origin is the variable or the file, in words. variable is "" for a file.
	origin, variable string
	// servers is the name, perhaps with "*", of those that the setting is for. It is "" for all.
	servers string
}

func (s setting) String() string {
	if s.servers != "" {
		return fmt.Sprintf("%s (%s, for %s)", s.path, s.origin, s.servers)
	}
	return fmt.Sprintf("%s (%s)", s.path, s.origin)
}

// configFile is a tool's file of "KEY = VALUE" lines, or the like.
type configFile struct {
	path string
	keys []string
}

func (r *Roots) settings() []setting {
	settings := r.fromVariables()
	for _, file := range r.configFiles() {
		settings = append(settings, r.fromFile(file.path, readValues(file)...)...)
	}
	for _, path := range r.gitFiles() {
		settings = append(settings, r.fromGit(path, 0)...)
	}
	return settings
}

func (r *Roots) fromVariables() []setting {
	var settings []setting
	for _, name := range slices.Concat(bundleVariables, otherVariables) {
		values := []string{r.host.Getenv(name)}
		if name == "SSL_CERT_DIR" {
			values = filepath.SplitList(values[0])
		}
		for _, value := range slices.DeleteFunc(values, namesNoFile) {
			here, _ := os.Getwd() // without it, a relative path is not found
			path := hostpath.Expand(value, r.host.Home, cmp.Or(here, "/"))
			settings = append(settings, setting{path: path, origin: "$" + name, variable: name})
		}
	}
	return settings
}

// namesNoFile is true for the values with which some tools switch their check on or off.
func namesNoFile(value string) bool {
	return slices.Contains([]string{"", "true", "false", "yes", "no", "1", "0", "null", "truststore"}, strings.ToLower(value))
}

// place returns the path that a variable holds, or else the usual one.
func (r *Roots) place(variable, usual string) string {
	return hostpath.Expand(cmp.Or(r.host.Getenv(variable), usual), r.host.Home, r.host.Home)
}

func (r *Roots) configFiles() []configFile {
	inHome := func(name string) string { return filepath.Join(r.host.Home, name) }
	config := r.place("XDG_CONFIG_HOME", "~/.config")
	cargo := r.place("CARGO_HOME", "~/.cargo")
	return []configFile{
		{r.place("npm_config_userconfig", r.place("NPM_CONFIG_USERCONFIG", "~/.npmrc")), []string{"cafile"}},
		{filepath.Join(r.host.Root, "etc/npmrc"), []string{"cafile"}},
		{filepath.Join(r.host.Root, "usr/etc/npmrc"), []string{"cafile"}},
		{filepath.Join(r.host.Root, "usr/local/etc/npmrc"), []string{"cafile"}},
		{inHome(".yarnrc"), []string{"cafile"}},
		{inHome(".yarnrc.yml"), []string{"httpsCaFilePath", "caFilePath"}},
		{filepath.Join(r.host.Root, "etc/pip.conf"), []string{"cert"}},
		{inHome(".pip/pip.conf"), []string{"cert"}},
		{r.place("PIP_CONFIG_FILE", filepath.Join(config, "pip/pip.conf")), []string{"cert"}},
		{inHome(".condarc"), []string{"ssl_verify"}},
		{filepath.Join(cargo, "config.toml"), []string{"cainfo", "http.cainfo"}},
		{r.place("AWS_CONFIG_FILE", "~/.aws/config"), []string{"ca_bundle"}},
		{inHome(".curlrc"), []string{"cacert", "--cacert", "capath", "--capath"}},
		{inHome(".wgetrc"), []string{"ca_certificate", "ca-certificate", "ca_directory", "ca-directory"}},
	}
}

// entry is a value as a file has it, and the servers that it is for; see setting.
type entry struct{ value, servers string }

// readValues returns the values of the file's keys, in any section. An absent file has none.
func readValues(file configFile) []entry {
	content, _ := hostpath.ReadFile(file.path, maxFileSize)
	var entries []entry
	var heading string // In Yarn's file, an indented key is for the servers that the heading above it names.
	for whole := range strings.Lines(string(content)) {
		line := strings.TrimSpace(whole)
		if strings.HasPrefix(line, "#") {
			continue
		}
		beforeRemark, _, _ := strings.Cut(line, " #")
		if name, isHeading := strings.CutSuffix(strings.TrimSpace(beforeRemark), ":"); isHeading {
			heading = unquote(name)
		}
		end := strings.IndexAny(line, "=: \t")
		if end < 0 || !slices.Contains(file.keys, line[:end]) {
			continue
		}
		found := entry{value: unquote(strings.TrimLeft(line[end:], "=: \t"))}
		if strings.HasPrefix(whole, " ") && filepath.Ext(file.path) == ".yml" && heading != "*" {
			found.servers = heading
		}
		entries = append(entries, found)
	}
	return entries
}

// unquote also drops a remark after the value.
func unquote(text string) string {
	for _, quote := range []string{`"`, `'`} {
		if rest, isQuoted := strings.CutPrefix(text, quote); isQuoted {
			value, _, _ := strings.Cut(rest, quote)
			return value
		}
	}
	value, _, _ := strings.Cut(text, " #")
	return strings.TrimSpace(value)
}

// fromFile returns the settings for a file's values, unless a task could have put them there.
func (r *Roots) fromFile(path string, entries ...entry) []setting {
	var settings []setting
	for _, e := range entries {
		if namesNoFile(e.value) {
			continue
		}
		if r.isWritable(path) {
			r.noteWritable(path, "which names "+e.value)
			continue
		}
		value := strings.Replace(e.value, "${HOME}", r.host.Home, 1) // as npm and Yarn allow
		settings = append(settings, setting{path: hostpath.Expand(value, r.host.Home, filepath.Dir(path)), origin: path, servers: e.servers})
	}
	return settings
}

func (r *Roots) isWritable(path string) bool {
	trace, err := hostpath.Resolve(path)
	return err != nil || trace.Touches(r.host.Writable)
}

func (r *Roots) gitFiles() []string {
	system := r.place("GIT_CONFIG_SYSTEM", filepath.Join(r.host.Root, "etc/gitconfig"))
	underXDG := filepath.Join(r.place("XDG_CONFIG_HOME", "~/.config"), "git/config")
	return []string{system, underXDG, r.place("GIT_CONFIG_GLOBAL", "~/.gitconfig")}
}

// fromGit follows includes whatever their conditions, since the task may work in any repository.
func (r *Roots) fromGit(path string, depth int) []setting {
	const maxDepth = 4
	var settings []setting
	for _, s := range gitconfig.ReadFile(path, "sslcainfo", "sslcapath", "proxysslcainfo", "path") {
		switch {
		case s.IsInclude() && depth < maxDepth && !r.isWritable(path):
			included := hostpath.Expand(s.Value, r.host.Home, filepath.Dir(path))
			settings = append(settings, r.fromGit(included, depth+1)...)
		case strings.HasPrefix(s.Key, "http.") && !strings.HasSuffix(s.Key, ".path"):
			settings = append(settings, r.fromFile(path, entry{s.Value, serversOfGitKey(s.Key)})...)
		}
	}
	return settings
}

// serversOfGitKey returns the host in a key such as http.https://git.example.com/.sslcainfo, or "" if it has no URL.
func serversOfGitKey(key string) string {
	section := key[:strings.LastIndex(key, ".")]
	address := strings.TrimPrefix(strings.TrimPrefix(section, "http"), ".")
	if u, err := url.Parse(address); err == nil && u.Hostname() != "" {
		return u.Hostname()
	}
	return address
}

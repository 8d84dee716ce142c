package packages

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy/preset/usertools"
	"github.com/postern/postern/ruleset"
)

const npmrcFile = ".npmrc"

// npmrc holds settings in the form that npm, pnpm and Yarn 1 share.
type npmrc map[string]string

// read adds a file's settings.
func (n npmrc) read(u usertools.User, r *registries, path string) error {
	text, err := u.ReadConfig(path)
	r.hideIfItHasLogins(u, path, text)
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") { // the tools read nothing from a section
			break
		}
		key, value, isSetting := strings.Cut(line, "=")
		if !isSetting || strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		key = expandBraces(iniText(key))
		n[key] = expandBraces(iniText(value))
		if isSecretKey(key) && !strings.Contains(value, "${") {
			r.hideIfShown(u, path)
		}
	}
	return err
}

func isSecretKey(key string) bool {
	return slices.ContainsFunc([]string{"_authToken", "_auth", "_password"}, func(end string) bool { return strings.HasSuffix(key, end) })
}

// iniText removes the quotes around a key or a value, or else the remark after it.
func iniText(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1] {
		return text[1 : len(text)-1]
	}
	if end := strings.IndexAny(text, ";#"); end >= 0 {
		text = text[:end]
	}
	return strings.TrimSpace(text)
}

// expandBraces replaces ${NAME}, ${NAME?}, ${NAME-OTHER} and ${NAME:-OTHER} from the environment.
func expandBraces(text string) string {
	before, rest, _ := strings.Cut(text, "${")
	reference, after, isClosed := strings.Cut(rest, "}")
	if !isClosed {
		return text
	}
	name, fallback, _ := strings.Cut(reference, "-")
	return before + cmp.Or(os.Getenv(strings.TrimRight(name, "?:")), fallback) + expandBraces(after)
}

// addVariables adds the settings of variables such as npm_config_registry.
func (n npmrc) addVariables(u usertools.User, prefix string) {
	for name, value := range u.Variables(prefix) {
		key := name[len(prefix):]
		if !strings.HasPrefix(key, "//") && !strings.HasPrefix(key, "_") {
			key = strings.ReplaceAll(strings.ToLower(key), "_", "-")
		}
		if value != "" {
			n[key] = value
		}
	}
}

func isRegistryKey(key string) bool {
	return key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
}

// harmlessNpmKeys change what gets installed, and hold neither a secret nor a path.
var harmlessNpmKeys = []string{
	"always-auth", "audit", "auto-install-peers", "engine-strict", "fund", "ignore-scripts", "legacy-peer-deps", "min-release-age",
	"minimum-release-age", "node-linker", "save-exact", "shamefully-hoist", "strict-peer-dependencies", "update-notifier",
}

func isHarmlessNpmKey(key string) bool {
	return slices.Contains(harmlessNpmKeys, key) || strings.HasPrefix(key, "//") && strings.HasSuffix(key, ":always-auth")
}

// give allows the registries, and gives the box an .npmrc with them and their logins.
// It sets no variable, which would override the project's own .npmrc, and so send
// its private package names to another registry. aliases maps a host to its login's alias.
func (n npmrc) give(r *registries, aliases map[string]string) {
	n.relayOwnTLS(r)
	var text []byte
	schemes := make(map[string]string) // by host
	for _, key := range slices.Sorted(maps.Keys(n)) {
		value := n[key]
		switch {
		case value == "":
		case isRegistryKey(key):
			text = fmt.Appendf(text, "%s=%s\n", key, r.allow(value))
			schemes[hostOf(value)] = schemeOf(value)
		case isHarmlessNpmKey(key):
			text = fmt.Appendf(text, "%s=%s\n", key, value)
		}
	}
	r.policy.HomeFiles[npmrcFile] = text
	n.giveLogins(r, schemes, aliases)
}

func (n npmrc) giveLogins(r *registries, schemes, aliases map[string]string) {
	accounts := n.accounts()
	for _, place := range slices.Sorted(maps.Keys(accounts)) {
		scheme, isNamed := schemes[hostOf(place)]
		if !isNamed {
			scheme = "https"
		}
		l := npmLogin(scheme+":"+place, place, accounts[place])
		_, target, err := parseServer(l.address)
		if !isNamed && (err != nil || target.Host.IsLocalhost()) { // left over from a registry that is not in use
			continue
		}
		if n.hasCertificateFor(hostOf(place)) {
			r.noteUnusedLogin(hostOf(place), clientCertificateObstacle)
			continue
		}
		l.alias = aliases[hostOf(place)]
		// A project's own .npmrc often names the registry, and the user's has only the login.
		if !isNamed {
			l.rules = r.downloadRules(target)
		}
		r.addLogin(l)
	}
	for _, key := range slices.Sorted(maps.Keys(n)) {
		if place, isSet := strings.CutSuffix(key, ":tokenHelper"); isSet {
			r.noteUnusedLogin(hostOf(place), "Postern cannot use its tokenHelper")
		}
	}
}

// relayOwnTLS leaves TLS to the tool where that checks no certificate, or presents one.
func (n npmrc) relayOwnTLS(r *registries) {
	r.hasClientCertificate = n["cert"] != "" && n["key"] != ""
	for key, value := range n {
		if isRegistryKey(key) && (n["strict-ssl"] == "false" || n.hasCertificateFor(hostOf(value))) {
			r.ownTLS = append(r.ownTLS, hostOf(value))
		}
	}
}

func (n npmrc) hasCertificateFor(host string) bool {
	for key := range n {
		if place, isSet := strings.CutSuffix(key, ":certfile"); isSet && hostOf(place) == host {
			return true
		}
	}
	return false
}

// downloadRules allow what a login serves, at a registry that only the login names.
func (r *registries) downloadRules(target ruleset.Target) []ruleset.Rule {
	downloads := r.ruleFor(target)
	downloads.Methods = downloadMethods()
	downloads.FollowRedirects = true
	audits := r.ruleFor(target)
	audits.Methods = []string{"POST"}
	audits.Paths = []string{auditPaths}
	return []ruleset.Rule{downloads, audits}
}

// accounts returns the logins by their place, which is a URL without its scheme.
func (n npmrc) accounts() map[string]account {
	accounts := make(map[string]account)
	add := func(place string, a account) {
		if a.secret != "" && place != "" {
			accounts[place] = a
		}
	}
	add(npmPlace(n["registry"]), n.accountUnder(""))
	for key, address := range n {
		if isRegistryKey(key) {
			add(npmPlace(address), accountIn(address))
		}
	}
	for key := range n {
		if strings.HasPrefix(key, "//") && isSecretKey(key) {
			prefix := key[:strings.LastIndexByte(key, ':')+1]
			add(strings.TrimRight(prefix, "/:")+"/", n.accountUnder(prefix))
		}
	}
	return accounts
}

// accountUnder reads the keys that start with prefix, in npm's order.
func (n npmrc) accountUnder(prefix string) account {
	if token := n[prefix+"_authToken"]; token != "" {
		return account{secret: token}
	}
	if pair := n[prefix+"_auth"]; pair != "" {
		return basicAccount(pair)
	}
	password, _ := base64.StdEncoding.DecodeString(n[prefix+"_password"]) // what is not base64 is no password
	if len(password) == 0 {
		return account{}
	}
	return passwordAccount(n[prefix+"username"], string(password))
}

func npmPlace(address string) string {
	u, _, err := parseServer(address)
	if err != nil {
		return ""
	}
	return "//" + u.Host + strings.TrimRight(u.EscapedPath(), "/") + "/"
}

func npmLogin(address, place string, a account) login {
	lines := func(placeholder string) string {
		if a.isToken() {
			return fmt.Sprintf("%s:_authToken=%s\n", place, placeholder)
		}
		return fmt.Sprintf("%s:_auth=%q\n", place, a.shownInBase64(placeholder))
	}
	return login{account: a, address: address, file: npmrcFile, lines: lines}
}

package packages

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy/preset/usertools"
)

const yarnrcFile = ".yarnrc"

// findYarn sets up both Yarn 1 and Berry, since a project may bring its own Yarn of either kind.
func findYarn(u usertools.User, r *registries) error {
	builtIn, err := askYarnDefault(u)
	if err != nil {
		return err
	}
	// The default is allowed beside any mirror, because Yarn 1 fetches the URLs in a yarn.lock as they stand.
	r.relay(builtIn)
	r.allow(builtIn)
	settings := make(npmrc)
	classic, err := giveYarnClassic(u, r, builtIn, settings)
	if err != nil {
		return err
	}
	berry, err := giveYarnBerry(u, r, builtIn)
	if err != nil {
		return err
	}
	if berry == builtIn { // Berry reads the file in the home whatever it is told, so its answer was the user's mirror
		r.allowServer(berry, !r.hasOwnTLS(berry))
	}
	r.pointCorepack(u, cmp.Or(berry, classic, builtIn), settings.accounts())
	return nil
}

// askYarnDefault has Yarn pass over the user's files.
func askYarnDefault(u usertools.User) (string, error) {
	env := append(nodeToolEnvironment(u), "YARN_RC_FILENAME=.no-such-file", "YARN_ENABLE_TELEMETRY=0")
	output, err := askNodeTool(u, env, "yarn", "--offline", "--no-default-rc", "config", "get", "registry")
	if err != nil { // Berry knows neither flag
		output, err = askNodeTool(u, env, "yarn", "config", "get", "npmRegistryServer")
	}
	address := strings.TrimSpace(string(output))
	if err == nil && hostOf(address) == "" {
		err = errors.New("yarn names no default registry")
	}
	return address, err
}

// giveYarnClassic fills in settings. It returns the registry that the user has chosen, or "".
func giveYarnClassic(u usertools.User, r *registries, builtIn string, settings npmrc) (string, error) {
	if err := settings.read(u, r, npmrcPath(u)); err != nil {
		return "", err
	}
	settings.addVariables(u, npmVariables)
	own, err := readYarnrc(u)
	if err != nil {
		return "", err
	}
	settings.relayOwnTLS(r)
	text := []byte("disable-self-update-check true\n")
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if isRegistryKey(key) {
			text = fmt.Appendf(text, "%q %q\n", key, r.allow(own[key]))
			settings[key] = cmp.Or(settings[key], own[key])
		}
	}
	r.policy.HomeFiles[yarnrcFile] = text

	// Yarn's default is another name for npm's, and Yarn sends it the login of that.
	aliases := make(map[string]string)
	if len(settings.accounts()) > 0 {
		output, _ := u.Ask(nodeToolEnvironment(u), "npm", "config", "get", "registry", // without npm, there is no alias
			"--userconfig=/dev/null/user", "--globalconfig=/dev/null/global", "--no-update-notifier", "--logs-max=0")
		aliases[hostOf(strings.TrimSpace(string(output)))] = builtIn
	}
	settings.give(r, aliases)
	return cmp.Or(own["registry"], settings["registry"]), nil
}

// readYarnrc reads the lines of the form `KEY "VALUE"`.
func readYarnrc(u usertools.User) (npmrc, error) {
	text, err := u.ReadConfig(filepath.Join(u.Home, yarnrcFile))
	settings := make(npmrc)
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) == 2 {
			settings[iniText(words[0])] = expandBraces(iniText(words[1]))
		}
	}
	settings.addVariables(u, "YARN_")
	return settings, err
}

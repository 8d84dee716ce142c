package preset

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// findNpm gives the box a file and no variable: a variable would override the
// project's own .npmrc, and send its private package names to another registry.
func findNpm(u user, r *registries) error {
	output, err := u.ask(u.environment("NPM_CONFIG_"),
		"npm", "config", "list", "--json", "--no-update-notifier", "--logs-max=0")
	if err != nil {
		return err
	}
	var config map[string]json.RawMessage
	if err := json.Unmarshal(output, &config); err != nil {
		return fmt.Errorf("cannot read the answer of `npm config list`: %w", err)
	}
	setting := func(key string) (text string) {
		_ = json.Unmarshal(config[key], &text) // what is not text names nothing
		return text
	}
	if err := u.checkConfig(setting("userconfig"), setting("globalconfig")); err != nil {
		return err
	}
	var npmrc []byte
	for _, key := range slices.Sorted(maps.Keys(config)) {
		isForAScope := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
		if key == "registry" || isForAScope {
			npmrc = fmt.Appendf(npmrc, "%s=%s\n", key, r.allow(setting(key)))
		}
	}
	r.policy.HomeFiles[".npmrc"] = npmrc
	return nil
}

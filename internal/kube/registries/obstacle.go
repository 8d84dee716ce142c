package registries

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
)

// obstacleIn names what a preset has found that must not go into a manifest, or returns "". It repeats no secret.
func obstacleIn(found policy.Policy) string {
	if len(found.Network.HostPorts) > 0 {
		return "a registry on your localhost, which a pod cannot reach"
	}
	settings := settingsOf(answerFrom(found))
	folder := regexp.MustCompile(`(?:^|[\s'",|=])((?:file:|~/|/[^/\s])[^\s'",|]*)`).FindStringSubmatch(settings)
	if folder != nil {
		return fmt.Sprintf("packages in %q, a folder of this machine that a pod does not have", folder[1])
	}
	for _, address := range regexp.MustCompile(`(?:^|[\s:])//([^/\s]+)(/[^\s'",|]*)`).FindAllStringSubmatch(settings, -1) {
		if hasToken(address[2]) {
			return fmt.Sprintf("what looks like a token in the path of your URL for %s, and anyone who reads the manifest would get that", address[1])
		}
	}
	return ""
}

// settingsOf returns all the text that a task gets of an answer, without the placeholders.
func settingsOf(a answer) string {
	texts := slices.Concat(slices.Sorted(maps.Values(a.Variables)), slices.Sorted(maps.Values(a.Files)))
	for _, l := range a.Logins {
		if l.File == ".npmrc" { // Only there does a login repeat its registry's path.
			place, _, _ := strings.Cut(l.Lines, ":_auth")
			texts = append(texts, place)
		}
	}
	return strings.Join(texts, "\n")
}

// hasToken is true for a path with a long run of letters and digits. Some registries put the login there.
func hasToken(path string) bool {
	runs := regexp.MustCompile(`[A-Za-z0-9]{16,}`).FindAllString(path, -1)
	return slices.ContainsFunc(runs, func(run string) bool {
		isMixed := len(regexp.MustCompile(`[A-Z]`).FindAllString(run, -1)) > len(run)/4 // more capitals than words have
		return isMixed || strings.ContainsAny(run, "0123456789")
	})
}

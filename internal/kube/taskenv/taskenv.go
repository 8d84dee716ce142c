// Package taskenv works out the variables that a pod's task needs for a policy.
//
// The injector writes them into a manifest long before a gateway runs, so they
// depend on the policy alone: on no secret, and on nothing of the machine.
package taskenv

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/gateway/inspect/ca"
	"github.com/postern/postern/internal/gateway/inspect/login"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/ruleset"
)

// Variables returns those that the policy sets, the paths of the trust bundles if it
// inspects any host, and a placeholder for each credential. The values are literal text.
func Variables(p policy.Policy) map[string]string {
	variables := make(map[string]string)
	for name, value := range p.Environment.Set {
		switch {
		case strings.HasPrefix(value, "~/"): // Only a preset has one, for the place that its agent uses anyway.
		case value == policy.GoogleLoginFile:
			variables[name] = path.Join(kube.HandoutDir, path.Base(value))
		default:
			variables[name] = value
		}
	}
	if inspects(p) {
		const java = "JAVA_TOOL_OPTIONS"
		own := variables[java]
		maps.Copy(variables, ca.Variables(kube.HandoutDir))
		variables[java] = strings.TrimSpace(variables[java] + " " + own)
	}
	for _, c := range p.Credentials {
		variables[c.Env] = login.FixedPlaceholder(c)
	}
	return variables
}

func inspects(p policy.Policy) bool {
	return len(p.Credentials)+len(p.Models.Permitted()) > 0 || slices.ContainsFunc(p.Network.Allow, ruleset.Rule.Inspects)
}

package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/postern/postern/ruleset"
)

// routeHost stands in for the endpoint, so that a route is checked and matched as a rule's method and path are.
const routeHost = "route.invalid"

func routeRules(route string) (*ruleset.Set, error) {
	method, pattern, _ := strings.Cut(route, " ")
	host, err := ruleset.ParsePattern(routeHost)
	if err != nil {
		return nil, err
	}
	rule := ruleset.Rule{Pattern: host, Methods: []string{method}, Paths: []string{pattern}}
	return ruleset.New(ruleset.Config{Allow: []ruleset.Rule{rule}})
}

func parseRoute(text string) (string, error) {
	words := strings.Fields(text)
	if len(words) != 2 {
		return "", errors.New(`a route is a method and a path, as in "GET /api/settings"`)
	}
	route := strings.ToUpper(words[0]) + " " + words[1]
	_, err := routeRules(route)
	return route, errors.Unwrap(err) // without the name of the stand-in host
}

// Routes are an endpoint's own routes, ready to match.
type Routes []*ruleset.Set

// CompileRoutes leaves out a route that is not valid, so it allows nothing. A loaded policy has none such.
func CompileRoutes(routes []string) Routes {
	var compiled Routes
	for _, route := range routes {
		if rules, err := routeRules(route); err == nil {
			compiled = append(compiled, rules)
		}
	}
	return compiled
}

// Allow reports whether a route covers a request.
func (r Routes) Allow(method, escapedPath string) bool {
	target, _ := ruleset.ParseTarget(routeHost, 443) // a zero one is refused
	return slices.ContainsFunc(r, func(rules *ruleset.Set) bool {
		return rules.Request(target, ruleset.Request{Method: method, Path: escapedPath}).Allowed()
	})
}

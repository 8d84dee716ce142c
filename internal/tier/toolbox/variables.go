package toolbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/box/plan/furnish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/secrettext"
	"github.com/postern/postern/internal/sys/wire"
)

// minSecret is the length below which a value under an innocent name is no secret.
const minSecret = 8

// passage decides which of a caller's variables go to a tool.
type passage struct {
	// given and own are the variables that Postern has for the caller's box and for the tool's.
	given, own map[string]string
	// chosen is what the user set or passed for the run, and passed is what the tool may have in any case.
	chosen policy.Environment
	passed []string
	// held are the tool's placeholders, and foreign the run's other ones.
	held, foreign []string
	// secrets are the values that the user passed to the run, and not to the tool.
	secrets []string
}

// variables returns the tool's variables, and tells the caller of those that stay behind.
func (c *call) variables() map[string]string {
	p := passage{
		given: c.from.variables, own: c.tool.variables, chosen: c.run.Inputs.Policy.Environment, passed: c.tool.Environment.Pass,
		held: slices.Collect(maps.Values(c.own.placeholders)), foreign: c.foreignPlaceholders(),
	}
	for _, name := range p.chosen.Pass {
		if value := c.first.variables[name]; p.isPassedSecret(name, value) && !containsAny(value, p.held) {
			p.secrets = append(p.secrets, value)
		}
	}
	variables, withheld := p.apply(variablesOf(c.asked.Env))
	if dir := variables["TMPDIR"]; dir != "" && !c.has(dir) {
		delete(variables, "TMPDIR") // the tool has temporary folders of its own
	}
	if len(withheld) > 0 {
		c.note(fmt.Sprintf("the tool %s does not get %s, which may be secret; its `environment.pass` can name a variable that it needs",
			c.tool.Name, listSome(withheld)))
	}
	return variables
}

// foreignPlaceholders returns the run's placeholders that the tool's box has no credential for.
func (c *call) foreignPlaceholders() []string {
	var foreign []string
	for name, placeholder := range c.first.placeholders {
		if c.own.placeholders[name] == "" {
			foreign = append(foreign, placeholder)
		}
	}
	return foreign
}

// apply starts from the tool's own variables, and makes the changes that the caller has made to its own.
func (p passage) apply(callers map[string]string) (variables map[string]string, withheld []string) {
	variables = maps.Clone(p.own)
	maps.DeleteFunc(variables, func(name, value string) bool {
		_, isKept := callers[name]
		isUnset := !isKept && p.given[name] == value
		return isUnset || containsAny(value, p.foreign)
	})
	for _, name := range slices.Sorted(maps.Keys(callers)) {
		value := callers[name]
		given, wasGiven := p.given[name]
		isAsGiven := wasGiven && given == value
		_, hasOwn := variables[name]
		switch {
		case isAsGiven && (hasOwn || !p.isChosen(name) || containsAny(value, p.foreign)):
		case containsAny(value, p.foreign), p.mayBeSecret(name, value):
			withheld = append(withheld, name)
		default:
			variables[name] = value
		}
	}
	return variables, withheld
}

// isChosen is false for a variable that Postern has made for the caller's box alone, such as SSH_AUTH_SOCK.
func (p passage) isChosen(name string) bool {
	_, isSet := p.chosen.Set[name]
	return isSet || slices.Contains(p.chosen.Pass, name)
}

func (p passage) mayBeSecret(name, value string) bool {
	switch {
	case slices.Contains(p.passed, name):
		return false
	case containsAny(value, p.secrets):
		return true
	case containsAny(value, p.held):
		return false
	}
	isLabelled := secrettext.IsLabel(name) && secrettext.IsPassword(value)
	return isLabelled || len(secrettext.InSetting(value)) > 0
}

// isPassedSecret doubts any long value of the host's, since that is how a user hands a secret to a task.
func (p passage) isPassedSecret(name, value string) bool {
	return len(value) >= minSecret && !furnish.IsHarmless(name) && !slices.Contains(p.passed, name) && !isPlainSetting(value)
}

func isPlainSetting(value string) bool {
	return slices.Contains([]string{"production", "development"}, value) || strings.HasPrefix(value, "/")
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func variablesOf(env []wire.Text) map[string]string {
	variables := make(map[string]string)
	for _, entry := range slices.Backward(env) { // getenv finds the first of two
		name, value, _ := strings.Cut(string(entry), "=")
		variables[name] = value
	}
	return variables
}

func envOf(variables map[string]string) []wire.Text {
	var env []wire.Text
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, wire.Text(name+"="+variables[name]))
	}
	return env
}

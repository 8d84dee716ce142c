// Package ignore decides which files git would ignore, without running git.
package ignore

import (
	"regexp"
	"slices"
	"strings"
)

// Bounds on an ignore file, which a task may have written. What is beyond them ignores nothing.
const (
	maxRules      = 5000
	maxRuleLength = 1024
)

// rule is one line of an ignore file.
type rule struct {
	pattern             *regexp.Regexp
	suffix              string // of every match; it spares most names the regexp
	negated, onlyFolder bool
	anchored            bool // it matches the whole path, not the last element
}

type rules []rule

func parseRules(text string) (parsed rules) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' || len(line) > maxRuleLength || len(parsed) == maxRules {
			continue
		}
		var r rule
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.onlyFolder = strings.CutSuffix(line, "/")
		r.anchored = strings.Contains(line, "/")
		r.suffix = line[strings.LastIndexAny(line, `*?]\/`)+1:]
		var err error
		if r.pattern, err = regexp.Compile(translate(strings.TrimPrefix(line, "/"))); err == nil {
			parsed = append(parsed, r)
		}
	}
	return parsed
}

// translate turns a glob into a regular expression, which takes linear time on any input.
func translate(glob string) string {
	var out strings.Builder
	elements := strings.Split(glob, "/")
	for i, element := range elements {
		isLast := i == len(elements)-1
		isAnyDepth := len(element) > 1 && strings.Trim(element, "*") == ""
		switch {
		case isAnyDepth && isLast:
			out.WriteString(".+")
		case isAnyDepth:
			out.WriteString("(?:.*/)?")
		case isLast:
			out.WriteString(translateElement(element))
		default:
			out.WriteString(translateElement(element) + "/")
		}
	}
	return "(?s)^" + out.String() + "$"
}

func translateElement(glob string) string {
	const invalid = "(" // as in git, a malformed pattern matches nothing
	var out strings.Builder
	for i := 0; i < len(glob); i++ {
		switch glob[i] {
		case '*':
			out.WriteString("[^/]*")
		case '?':
			out.WriteString("[^/]")
		case '[':
			class, length := translateClass(glob[i+1:])
			if length == 0 {
				return invalid
			}
			out.WriteString(class)
			i += length
		case '\\':
			i++
			if i == len(glob) {
				return invalid
			}
			fallthrough
		default:
			out.WriteString(regexp.QuoteMeta(glob[i : i+1]))
		}
	}
	return out.String()
}

// translateClass takes what follows a "[", and returns how much of it the class used, or 0.
func translateClass(glob string) (class string, length int) {
	class = "["
	first := 0
	if strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^") {
		class = "[^/"
		first = 1
	}
	for i := first; i < len(glob); i++ {
		end := strings.Index(glob[i:], ":]") // of a named class, such as [:digit:]
		switch {
		case glob[i] == ']' && i > first:
			return class + "]", i + 1
		case strings.HasPrefix(glob[i:], "[:") && end > 0:
			class += glob[i : i+end+2]
			i += end + 1
		case glob[i] == '-' && i == first:
			class += `\-`
		case glob[i] == '\\' && i+1 < len(glob):
			i++
			class += strings.ReplaceAll(regexp.QuoteMeta(glob[i:i+1]), "-", `\-`)
		default:
			class += regexp.QuoteMeta(glob[i : i+1])
		}
	}
	return "", 0
}

// decide applies the last rule that matches a path, which is relative to the rules' folder.
func (rs rules) decide(path string, isFolder bool) (ignored, decided bool) {
	base := path[strings.LastIndexByte(path, '/')+1:]
	for _, r := range slices.Backward(rs) {
		subject := base
		if r.anchored {
			subject = path
		}
		if r.onlyFolder && !isFolder {
			continue
		}
		if strings.HasSuffix(subject, r.suffix) && r.pattern.MatchString(subject) {
			return !r.negated, true
		}
	}
	return false, false
}

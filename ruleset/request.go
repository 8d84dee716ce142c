package ruleset

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/event"
)

// Request is what method and path rules judge.
type Request struct {
	Method string
	// Path is as sent: still escaped, and without the query.
	Path    string
	Upgrade bool
}

// Request decides one HTTP request to t.
func (s *Set) Request(t Target, req Request) Decision {
	d, rules := s.connect(t)
	if !d.Allowed() || !slices.ContainsFunc(rules, Rule.narrows) {
		return d
	}
	// The refusal names the rule that came closest: path, then method, then upgrade.
	stages := [...]event.Reason{event.Path, event.Method, event.Protocol}
	closest := -1
	for _, rule := range rules {
		if !rule.narrows() || !rule.Pattern.allowsPort(t.Port) {
			continue
		}
		passed := rule.stagesPassed(req)
		if passed == len(stages) {
			return allow(rule.Pattern)
		}
		if passed > closest {
			closest, d = passed, s.unlisted(stages[passed])
			d.Rule = rule.Pattern
		}
	}
	return d
}

func (r Rule) stagesPassed(req Request) int {
	matches := func(pattern string) bool { return matchPath(pattern, req.Path) }
	switch {
	case len(r.Paths) > 0 && (!isPlainPath(req.Path) || !slices.ContainsFunc(r.Paths, matches)):
		return 0
	case len(r.Methods) > 0 && !slices.Contains(r.Methods, req.Method):
		return 1
	case req.Upgrade && !r.Upgrade:
		return 2
	}
	return 3
}

// isPlainPath is false for a path that some server would read as having a dot
// segment: written out, escaped once or more, after a backslash, or before ";".
func isPlainPath(path string) bool {
	const maxEscapeDepth = 4
	if !strings.HasPrefix(path, "/") {
		return false
	}
	for depth := 0; strings.Contains(path, "%"); depth++ {
		if depth == maxEscapeDepth {
			return false
		}
		unescaped := unescapeLeniently(path)
		if unescaped == path {
			break
		}
		path = unescaped
	}
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if segment == "." || segment == ".." {
			return false
		}
	}
	return true
}

// unescapeLeniently decodes each valid escape and keeps the others, so that
// one bad escape cannot hide a good one.
func unescapeLeniently(s string) string {
	var out strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+3 <= len(s) {
			if c, err := url.PathUnescape(s[i : i+3]); err == nil {
				out.WriteString(c)
				i += 2
				continue
			}
		}
		out.WriteByte(s[i])
	}
	return out.String()
}

func checkPathPattern(pattern string) error {
	if !strings.HasPrefix(pattern, "/") {
		return errors.New(`a path starts with "/"`)
	}
	if strings.ContainsFunc(pattern, func(r rune) bool { return r <= ' ' || r > '~' || r == '?' || r == '#' }) {
		return errors.New("paths are matched as sent, so write it percent-encoded and without a query")
	}
	if !isPlainPath(pattern) {
		return errors.New("a path with dot segments is always refused")
	}
	for segment := range strings.SplitSeq(pattern, "/") {
		if segment != "**" && strings.Contains(segment, "**") {
			return errors.New(`"**" must be a whole segment, as in /repos/**`)
		}
	}
	return nil
}

func matchPath(pattern, path string) bool {
	return matchGlob(strings.Split(pattern, "/"), strings.Split(path, "/"), "**", func(p, segment string) bool {
		return matchGlob([]byte(p), []byte(segment), '*', func(a, b byte) bool { return a == b })
	})
}

// matchGlob matches with one backtracking point, so the task cannot make it
// take more than len(pattern) × len(input) steps.
func matchGlob[T comparable](pattern, input []T, star T, equal func(p, in T) bool) bool {
	p, in, starAt, resumeAt := 0, 0, -1, 0
	for in < len(input) {
		switch {
		case p < len(pattern) && pattern[p] == star:
			starAt, resumeAt = p, in
			p++
		case p < len(pattern) && equal(pattern[p], input[in]):
			p++
			in++
		case starAt >= 0:
			resumeAt++
			p, in = starAt+1, resumeAt
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == star {
		p++
	}
	return p == len(pattern)
}

package policy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// explainYAMLError looks for the usual causes of a syntax error, because the
// library's own line and wording rarely point at them.
func explainYAMLError(file, text string, cause error) error {
	reported, message := splitYAMLError(cause)
	mistakes := newCommonMistakes(text)
	number := 0
	for line := range strings.Lines(text) {
		number++
		if number < reported-2 {
			continue
		}
		// Line 1 also stands for an error without a line, which may be anywhere.
		if reported > 1 && number > reported+2 {
			break
		}
		if fix := mistakes.fixFor(line); fix != "" {
			return &FileError{file, number, fix}
		}
	}
	return &FileError{file, reported, "not valid YAML at or just after this line: " + message}
}

// splitYAMLError takes "yaml: line 3: MESSAGE" apart.
func splitYAMLError(err error) (line int, message string) {
	message = strings.TrimPrefix(err.Error(), "yaml: ")
	place, rest, _ := strings.Cut(message, ": ")
	line, numberErr := strconv.Atoi(strings.TrimPrefix(place, "line "))
	if numberErr != nil {
		return 1, message
	}
	return line, rest
}

// commonMistakes recognises what people often type in YAML by mistake.
type commonMistakes struct {
	// allowsTabs is set for a file in braces, such as JSON with a slip in it.
	allowsTabs bool
	tabIndent  *regexp.Regexp
	// needQuotes each capture a host that is not valid YAML as it stands.
	needQuotes []*regexp.Regexp
}

func newCommonMistakes(text string) commonMistakes {
	const (
		beforeAnyQuote = `^[^#"']*?`
		wildcard       = `(\*\*?\.[^\s,\]}]*)`
		ipv6WithPort   = `(\[[0-9a-fA-F:./]*:[0-9a-fA-F:./]*\]:\d+)`
	)
	return commonMistakes{
		allowsTabs: strings.HasPrefix(strings.TrimSpace(text), "{"),
		tabIndent:  regexp.MustCompile(`^[ -]*\t`),
		needQuotes: []*regexp.Regexp{
			regexp.MustCompile(beforeAnyQuote + `(?:^|[\s\[,])` + wildcard),
			regexp.MustCompile(`^[^#]*?[\[,]\s*` + wildcard), // a later item of a list in brackets
			regexp.MustCompile(beforeAnyQuote + ipv6WithPort),
		},
	}
}

// fixFor returns "" if it sees no mistake in the line.
func (m commonMistakes) fixFor(line string) string {
	trimmed := strings.TrimSpace(line)
	switch {
	case strings.HasPrefix(trimmed, "```"):
		return "this is a Markdown fence; remove it, and the closing one"
	case strings.HasPrefix(trimmed, "//"):
		return `a comment starts with "#"`
	case strings.Contains(line, "\u00a0"):
		return "this line has a no-break space; replace it with a plain one"
	case !m.allowsTabs && m.tabIndent.MatchString(line):
		return "YAML is indented with spaces; replace the tab on this line"
	}
	for _, host := range m.needQuotes {
		if match := host.FindStringSubmatch(line); match != nil {
			return fmt.Sprintf("YAML needs quotes here; write %.100q", match[1])
		}
	}
	return ""
}

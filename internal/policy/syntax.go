package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the largest policy file, in bytes.
const MaxSize = 16 << 20

// FileError is a mistake at a line of a policy file.
type FileError struct {
	File    string
	Line    int
	Message string
}

func (e *FileError) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message) }

// parseYAML returns the file's only document, or nil if it has none.
func parseYAML(file string, data []byte) (*yaml.Node, error) {
	text, err := toUTF8(file, data)
	if err != nil {
		return nil, err
	}
	if json.Valid(text) {
		text = withYAMLEscapes(text)
	}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(file, string(text), err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, &FileError{file, document.Line, `a second document starts here; remove the "---" and merge the two`}
		default:
			root = document.Content[0]
		}
	}
}

// withYAMLEscapes rewrites the two escapes of JSON that the YAML library lacks:
// an escaped slash, and a surrogate pair.
func withYAMLEscapes(text []byte) []byte {
	escape := regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)
	return escape.ReplaceAllFunc(text, func(match []byte) []byte {
		var decoded string
		if len(match) == 2 && match[1] != '/' || json.Unmarshal(fmt.Appendf(nil, `"%s"`, match), &decoded) != nil {
			return match
		}
		return []byte(decoded)
	})
}

// toUTF8 drops a byte order mark, decodes UTF-16 with or without one, and
// turns every kind of line end into "\n".
func toUTF8(file string, data []byte) ([]byte, error) {
	var decoder transform.Transformer = transform.Nop
	if len(data) >= 2 && data[0] != 0 && data[1] == 0 {
		decoder = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	} else if len(data) >= 2 && data[0] == 0 && data[1] != 0 {
		decoder = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(decoder), data)
	if err != nil {
		return nil, &FileError{file, 1, "the file is not text; save it as UTF-8"}
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' }) {
			return nil, &FileError{file, number, "this line is not UTF-8 text; save the file as UTF-8, without control characters"}
		}
	}
	return text, nil
}

// explainSyntax looks for the usual causes of a YAML error, because the
// library's own line and wording rarely point at them.
func explainSyntax(file, text string, cause error) error {
	var (
		yamlErrorLine = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
		bareWildcard  = regexp.MustCompile(`^[^#"']*?(?:^|[\s\[,])(\*\*?\.[^\s,\]}]*)|^[^#]*?[\[,]\s*(\*\*?\.[^\s,\]}]*)`)
		bareIPv6      = regexp.MustCompile(`^[^#"']*?(\[[0-9a-fA-F:./]*:[0-9a-fA-F:./]*\]:\d+)`)
		tabIndent     = regexp.MustCompile(`^[ -]*\t`)
	)
	reported, message := 1, cause.Error()
	if match := yamlErrorLine.FindStringSubmatch(message); match != nil {
		message = match[2]
		if n, err := strconv.Atoi(match[1]); err == nil {
			reported = n
		}
	}
	isJSON := strings.HasPrefix(strings.TrimSpace(text), "{")
	number := 0
	for line := range strings.Lines(text) {
		if number++; number < reported-1 {
			continue
		}
		if number > reported+2 && reported > 1 {
			break
		}
		switch trimmed := strings.TrimSpace(line); {
		case strings.HasPrefix(trimmed, "```"):
			return &FileError{file, number, "this is a Markdown fence; remove it, and the closing one"}
		case strings.HasPrefix(trimmed, "//"):
			return &FileError{file, number, `a comment starts with "#"`}
		case strings.Contains(line, "\u00a0"):
			return &FileError{file, number, "this line has a no-break space; replace it with a plain one"}
		}
		if tabIndent.MatchString(line) && !isJSON {
			return &FileError{file, number, "YAML is indented with spaces; replace the tab on this line"}
		}
		for _, bare := range []*regexp.Regexp{bareWildcard, bareIPv6} {
			if match := bare.FindStringSubmatch(line); match != nil {
				return &FileError{file, number, fmt.Sprintf("YAML needs quotes here; write %.100q", strings.Join(match[1:], ""))}
			}
		}
	}
	return &FileError{file, reported, "not valid YAML at or just after this line: " + message}
}

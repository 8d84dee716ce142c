package patch

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// A larger file is carried as binary, which bounds the memory that comparing takes.
const (
	maxTextSize  = 32 << 20
	maxTextLines = 1 << 20
)

// Format is what a patch must know of the repository that it is for.
type Format struct {
	// Prefix leads from the top of the work tree to the workspace: "" or "sub/dir/".
	// Without it, `git apply` would pass over every file.
	Prefix string
	SHA256 bool
}

// Write writes the change of one file, or nothing if there is none.
func (f Format) Write(out io.Writer, path string, before, after Blob) error {
	same := bytes.Equal(before.Content, after.Content)
	if same && before.Mode == after.Mode {
		return nil
	}
	bothExist := before.Mode != Absent && after.Mode != Absent
	if bothExist && (before.Mode == Symlink) != (after.Mode == Symlink) {
		if err := f.Write(out, path, before, Blob{}); err != nil {
			return err
		}
		return f.Write(out, path, Blob{}, after)
	}
	from, to := quote("a/"+f.Prefix+path), quote("b/"+f.Prefix+path)
	text := fmt.Appendf(nil, "diff --git %s %s\n", from, to)
	index := "index " + before.id(f.SHA256) + ".." + after.id(f.SHA256)
	switch {
	case before.Mode == Absent:
		text, from = fmt.Appendf(text, "new file mode %o\n%s\n", after.Mode, index), "/dev/null"
	case after.Mode == Absent:
		text, to = fmt.Appendf(text, "deleted file mode %o\n%s\n", before.Mode, index), "/dev/null"
	case before.Mode == after.Mode:
		text = fmt.Appendf(text, "%s %o\n", index, after.Mode)
	case same:
		text = fmt.Appendf(text, "old mode %o\nnew mode %o\n", before.Mode, after.Mode)
	default:
		text = fmt.Appendf(text, "old mode %o\nnew mode %o\n%s\n", before.Mode, after.Mode, index)
	}
	switch {
	case same:
	case isBinary(before.Content) || isBinary(after.Content):
		text = appendLiteral(appendLiteral(append(text, binaryMark...), after.Content), before.Content)
	default:
		const headerLines = 3
		hunks := bytes.SplitAfterN(diff.Diff("a", before.Content, "b", after.Content), []byte("\n"), headerLines+1)[headerLines]
		text = append(fmt.Appendf(text, "--- %s\n+++ %s\n", from, to), hunks...)
	}
	_, err := out.Write(text)
	return err
}

// isBinary looks for a NUL near the start, as git does. Attributes have no say.
func isBinary(content []byte) bool {
	const sniffed = 8000
	return len(content) > maxTextSize || bytes.IndexByte(content[:min(len(content), sniffed)], 0) >= 0 ||
		bytes.Count(content, []byte("\n")) > maxTextLines
}

// quote leaves only printable ASCII, and no bare space, in a name.
func quote(name string) string {
	var quoted strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			quoted.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\%03o`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}

package patch

import (
	"bytes"
	"compress/zlib"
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

// Writer writes one patch.
type Writer struct {
	format Format
	out    io.Writer
	// deflater is kept from one file to the next, because it takes a megabyte to make.
	deflater *zlib.Writer
}

// NewWriter starts a patch.
func (f Format) NewWriter(out io.Writer) *Writer { return &Writer{format: f, out: out} }

// Write writes the change of one file, or nothing if there is none.
func (w *Writer) Write(path string, before, after Blob) error {
	if before.Equal(after) {
		return nil
	}
	bothExist := before.Mode != Absent && after.Mode != Absent
	if bothExist && (before.Mode == Symlink) != (after.Mode == Symlink) {
		if err := w.Write(path, before, Blob{}); err != nil {
			return err
		}
		return w.Write(path, Blob{}, after)
	}
	from := quote("a/" + w.format.Prefix + path)
	to := quote("b/" + w.format.Prefix + path)
	text := fmt.Appendf(nil, "diff --git %s %s\n%s", from, to, w.format.modesAndIDs(before, after))
	if before.Mode == Absent {
		from = "/dev/null"
	}
	if after.Mode == Absent {
		to = "/dev/null"
	}
	switch {
	case bytes.Equal(before.Content, after.Content):
	case isBinary(before.Content) || isBinary(after.Content):
		text = append(text, binaryMark...)
		text = w.appendLiteral(text, after.Content)
		text = w.appendLiteral(text, before.Content)
	default:
		text = fmt.Appendf(text, "--- %s\n+++ %s\n%s", from, to, hunksBetween(before.Content, after.Content))
	}
	_, err := w.out.Write(text)
	return err
}

// modesAndIDs returns the lines that follow "diff --git".
func (f Format) modesAndIDs(before, after Blob) string {
	index := "index " + before.id(f.SHA256) + ".." + after.id(f.SHA256)
	switch {
	case before.Mode == Absent:
		return fmt.Sprintf("new file mode %o\n%s\n", after.Mode, index)
	case after.Mode == Absent:
		return fmt.Sprintf("deleted file mode %o\n%s\n", before.Mode, index)
	case before.Mode == after.Mode:
		return fmt.Sprintf("%s %o\n", index, after.Mode)
	case bytes.Equal(before.Content, after.Content):
		return fmt.Sprintf("old mode %o\nnew mode %o\n", before.Mode, after.Mode)
	}
	return fmt.Sprintf("old mode %o\nnew mode %o\n%s\n", before.Mode, after.Mode, index)
}

// hunksBetween returns a unified diff without its header. The contents must differ.
func hunksBetween(before, after []byte) []byte {
	const headerLines = 3
	unified := diff.Diff("a", before, "b", after)
	return bytes.SplitAfterN(unified, []byte("\n"), headerLines+1)[headerLines]
}

// isBinary looks for a NUL near the start, as git does. Attributes have no say.
func isBinary(content []byte) bool {
	const sniffed = 8000
	if len(content) > maxTextSize || bytes.Count(content, []byte("\n")) > maxTextLines {
		return true
	}
	return bytes.IndexByte(content[:min(len(content), sniffed)], 0) >= 0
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

package patch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
)

// File is the change of one file. A change of type is a removal and then an addition.
type File struct {
	// Path is relative to the workspace.
	Path           string
	Before, After  Mode
	Binary         bool
	Added, Removed int // lines

	beforeID, afterID string // empty if only the mode changes
	hunks             []hunk
	deflated          []byte
}

// hunk replaces lines, each of which has its line break if it has one in the file.
type hunk struct {
	start         int // counted from 0
	before, after []string
	atEnd         bool // no context follows, so the file ends here
}

// Read yields the files of a patch that Write made, one in memory at a time.
// It stops after an error, and refuses a path that a patch may not carry.
func (f Format) Read(in io.Reader) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		p := parser{in: bufio.NewReader(in), prefix: f.Prefix}
		for p.advance(); p.line != "" || p.err != nil; {
			file := p.file()
			if p.err != nil {
				yield(File{}, fmt.Errorf("line %d of the patch: %w", p.number, p.err))
				return
			}
			if !yield(file, nil) {
				return
			}
		}
	}
}

// parser acts as if the input had ended, once it has failed.
type parser struct {
	in     *bufio.Reader
	prefix string
	line   string // with its line break; empty at the end
	number int
	err    error
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.line = ""
}

func (p *parser) advance() {
	if p.err != nil {
		return
	}
	var err error
	p.number++
	if p.line, err = p.in.ReadString('\n'); errors.Is(err, io.EOF) && p.line != "" {
		p.fail(io.ErrUnexpectedEOF)
	} else if err != nil && !errors.Is(err, io.EOF) {
		p.fail(err)
	}
}

// take consumes the line if it starts with prefix, and returns the rest of it.
func (p *parser) take(prefix string) (string, bool) {
	rest, found := strings.CutPrefix(p.line, prefix)
	if !found || p.line == "" {
		return "", false
	}
	p.advance()
	return strings.TrimSuffix(rest, "\n"), true
}

func (p *parser) expect(prefix string) string {
	rest, found := p.take(prefix)
	if !found {
		p.fail(fmt.Errorf("%q is missing", prefix))
	}
	return rest
}

func (p *parser) mode(text string) Mode {
	value, _ := strconv.ParseUint(text, 8, 32)
	mode := Mode(value)
	if mode != Regular && mode != Executable && mode != Symlink {
		p.fail(fmt.Errorf("unknown mode %q", text))
	}
	return mode
}

func (p *parser) file() (f File) {
	f.Path = p.path(p.expect("diff --git "))
	if mode, ok := p.take("new file mode "); ok {
		f.After = p.mode(mode)
	} else if mode, ok := p.take("deleted file mode "); ok {
		f.Before = p.mode(mode)
	} else if mode, ok := p.take("old mode "); ok {
		f.Before, f.After = p.mode(mode), p.mode(p.expect("new mode "))
	}
	if index, ok := p.take("index "); ok {
		ids, mode, hasMode := strings.Cut(index, " ")
		f.beforeID, f.afterID, _ = strings.Cut(ids, "..")
		if hasMode {
			f.Before, f.After = p.mode(mode), p.mode(mode)
		}
	}
	if f.Before == Absent && f.After == Absent {
		p.fail(errors.New("a mode is missing"))
	}
	if !Carries(f.Path, f.After) {
		p.fail(fmt.Errorf("the path %q leads out of the workspace or into .git", f.Path))
	}
	if _, f.Binary = p.take(binaryMark); f.Binary {
		f.deflated = p.literal()
		p.literal()
	} else if _, ok := p.take("--- "); ok {
		p.expect("+++ ")
		for strings.HasPrefix(p.line, "@@ -") {
			f.hunks = append(f.hunks, p.hunk(&f))
		}
	}
	return f
}

// path relies on the two names being the same but for their first letter.
func (p *parser) path(names string) string {
	name := names[:len(names)/2]
	if strings.HasPrefix(name, `"`) {
		name, _ = strconv.Unquote(name)
	}
	path, ok := strings.CutPrefix(name, "a/"+p.prefix)
	if !ok || names != quote(name)+" "+quote("b/"+p.prefix+path) {
		p.fail(fmt.Errorf("unreadable file names %q", names))
	}
	return path
}

func (p *parser) literal() (deflated []byte) {
	p.expect("literal ")
	for line := p.expect(""); line != ""; line = p.expect("") {
		var err error
		if deflated, err = appendDecoded(deflated, line); err != nil {
			p.fail(err)
		}
	}
	return deflated
}

func (p *parser) hunk(f *File) (h hunk) {
	var before, afterStart, after int
	if _, err := fmt.Sscanf(p.expect("@@ "), "-%d,%d +%d,%d @@", &h.start, &before, &afterStart, &after); err != nil {
		p.fail(fmt.Errorf("unreadable hunk header: %w", err))
	}
	h.start = max(h.start, 1) - 1
	for len(h.before) < before || len(h.after) < after {
		if p.line == "" || !strings.Contains(" +-", p.line[:1]) {
			p.fail(errors.New("a hunk is cut short"))
			break
		}
		kind, text := p.line[0], p.line[1:]
		p.advance()
		if _, unended := p.take(`\ `); unended {
			text = strings.TrimSuffix(text, "\n")
		}
		switch h.atEnd = kind != ' '; kind {
		case '+':
			h.after, f.Added = append(h.after, text), f.Added+1
		case '-':
			h.before, f.Removed = append(h.before, text), f.Removed+1
		default:
			h.before, h.after = append(h.before, text), append(h.after, text)
		}
	}
	return h
}

// Kind returns "added", "removed" or "changed".
func (f File) Kind() string {
	switch {
	case f.Before == Absent:
		return "added"
	case f.After == Absent:
		return "removed"
	}
	return "changed"
}

// Summary returns "+3 -1", "binary, executable" and the like.
func (f File) Summary() string {
	var notes []string
	switch {
	case f.Binary:
		notes = append(notes, "binary")
	case f.Before == Symlink || f.After == Symlink:
		notes = append(notes, "symlink")
	default:
		notes = append(notes, fmt.Sprintf("+%d -%d", f.Added, f.Removed))
	}
	if f.After == Executable && f.Before != Executable {
		notes = append(notes, "now executable")
	} else if f.After == Regular && f.Before == Executable {
		notes = append(notes, "no longer executable")
	}
	return strings.Join(notes, ", ")
}

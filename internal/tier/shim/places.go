package shim

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/hostpath"
)

// PathsIn returns the absolute paths that an argument or a variable may name, as in
// --target=/tmp/out, -o/tmp/out, file:///tmp/a.tgz and /tmp/a:/tmp/b.
func PathsIn(text string) []string {
	if len(text) > 2 && text[0] == '-' && text[2] == '/' {
		text = text[2:]
	}
	var paths []string
	if strings.HasPrefix(text, "/") {
		paths = append(paths, filepath.Clean(text)) // it may hold any character
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune("=:,;@<> \t\n\"'", r) }
	for word := range strings.FieldsFuncSeq(strings.ReplaceAll(text, "file://", " "), isSeparator) {
		if strings.HasPrefix(word, "/") && !strings.HasPrefix(word, "//") {
			paths = append(paths, filepath.Clean(word))
		}
	}
	return slices.Compact(paths)
}

// placesOf returns the paths that a command may use, with the links on the way to each.
func placesOf(command []string, dir string) []string {
	paths := []string{dir}
	for _, word := range command {
		paths = append(paths, PathsIn(word)...)
		relative := word[strings.LastIndexAny(word, "=:")+1:]
		if strings.Contains(relative, "..") || relative != "" && hostpath.Exists(relative) {
			paths = append(paths, hostpath.Expand(relative, "/", dir))
		}
	}
	var places []string
	for _, path := range paths {
		trace, _ := hostpath.Resolve(path) // a word that only looks like a path is of no use
		places = append(append(places, trace.Real), trace.Links...)
	}
	slices.Sort(places)
	return slices.Compact(places)
}

package shim

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/wire"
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

// placesOf returns the places that a command may use.
func placesOf(command []string, dir string) []Place {
	// The caller has chosen to run whatever the program's path leads to, so each step counts by itself.
	program := placeAt(command[0])
	places := []Place{currentPlace(dir), {Real: program.Real}}
	for _, link := range program.Links {
		places = append(places, Place{Real: link})
	}
	for _, word := range command[1:] {
		for _, path := range PathsIn(word) {
			places = append(places, placeAt(path))
		}
		relative := word[strings.LastIndexAny(word, "=:")+1:]
		if !filepath.IsAbs(relative) && (strings.Contains(relative, "..") || relative != "" && hostpath.Exists(relative)) {
			places = append(places, placeAt(hostpath.Expand(relative, "/", dir)))
		}
	}
	return places
}

// currentPlace has the links through which a shell has entered the current folder.
func currentPlace(dir string) Place {
	entered := placeAt(os.Getenv("PWD"))
	if string(entered.Real) == dir {
		return entered
	}
	return Place{Real: wire.Text(dir)}
}

func placeAt(path string) Place {
	trace, _ := hostpath.Resolve(path) // a word that only looks like a path is of no use
	return Place{Real: wire.Text(trace.Real), Links: wire.Convert[wire.Text](trace.Links)}
}

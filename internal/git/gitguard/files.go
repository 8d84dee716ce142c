package gitguard

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/postern/postern/internal/sys/hostpath"
)

// maxFileSize bounds a file that a task may have written.
const maxFileSize = 1 << 20

// readText returns "" for whatever is not a small regular file.
func readText(path string) string {
	data, _ := hostpath.ReadFile(path, maxFileSize)
	return string(data)
}

func readLine(path string) string { return strings.TrimRight(readText(path), "\r\n") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isOwn(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// resolve follows a path that a file in the folder base holds.
func resolve(base, path string) string {
	if !filepath.IsAbs(path) {
		path = base + "/" + path // Join would drop a ".." that follows a link
	}
	return hostpath.Real(path)
}

// subfolders lists none through a link, which a task may have aimed at any folder.
func subfolders(dir string) []string {
	if hostpath.Real(dir) != dir {
		return nil
	}
	entries, _ := os.ReadDir(dir) // an absent folder has none
	return foldersAmong(entries, dir)
}

func foldersAmong(entries []fs.DirEntry, parent string) []string {
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(parent, entry.Name()))
		}
	}
	return dirs
}

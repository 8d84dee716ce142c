package hostpath

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// kernelResolve asks the kernel where a path leads.
func kernelResolve(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	return os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
}

func wantAsKernel(t *testing.T, path string) {
	t.Helper()
	trace, err := Resolve(path)
	want, kernelErr := kernelResolve(path)
	switch {
	case kernelErr == nil:
		if err != nil || !trace.Exists || trace.Real != want {
			t.Fatalf("%s: got %+v (%v), but the kernel finds %s", path, trace, err, want)
		}
	case errors.Is(kernelErr, unix.ELOOP):
		if !errors.Is(err, unix.ELOOP) {
			t.Fatalf("%s: got %+v (%v), but the kernel finds a loop", path, trace, err)
		}
	case err == nil && trace.Exists:
		t.Fatalf("%s: got %+v, but the kernel says: %v", path, trace, kernelErr)
	}
}

func randomPath(random *rand.Rand) string {
	choices := []string{"a", "b", "c", "a", "b", "c", "..", ".", ""}
	path := choices[random.IntN(len(choices)-1)]
	for range random.IntN(4) {
		path += "/" + choices[random.IntN(len(choices))]
	}
	return path
}

// growTree fills dir with files, folders and links, which may dangle or loop.
func growTree(t *testing.T, random *rand.Rand, root, dir string, depth int) {
	for _, name := range []string{"a", "b", "c"} {
		path := dir + "/" + name
		switch kind := random.IntN(6); {
		case kind == 0:
			must(t, os.Symlink(randomPath(random), path))
		case kind == 1:
			must(t, os.Symlink(root+"/"+randomPath(random), path))
		case kind == 2 || depth == 0:
			must(t, os.WriteFile(path, nil, 0o644))
		default:
			must(t, os.Mkdir(path, 0o755))
			growTree(t, random, root, path, depth-1)
		}
	}
}

func TestResolveAgreesWithTheKernel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		root := realTempDir(t)
		growTree(t, random, root, root, 2)
		for range 150 {
			wantAsKernel(t, root+"/"+randomPath(random))
		}
	}
}

// Root may search any folder, so for root these paths exist; either way the kernel decides.
func TestResolveInAFolderThatCannotBeSearched(t *testing.T) {
	closed := realTempDir(t) + "/closed"
	must(t, os.Mkdir(closed, 0))
	for _, rest := range []string{"", "/", "/.", "/..", "/x"} {
		wantAsKernel(t, closed+rest)
	}
}

func TestResolveFollowsAsManyLinksAsTheKernel(t *testing.T) {
	root := realTempDir(t)
	target := "."
	for length := 1; length <= maxLinks+1; length++ {
		name := fmt.Sprint(length)
		must(t, os.Symlink(target, root+"/"+name))
		wantAsKernel(t, root+"/"+name)
		target = name
	}
}

func TestTraceNamesEachLinkWhereItLies(t *testing.T) {
	root := realTempDir(t)
	must(t, os.Mkdir(root+"/work", 0o755))
	must(t, os.Mkdir(root+"/safe", 0o755))
	must(t, os.Symlink("work", root+"/first"))
	must(t, os.Symlink("../safe/new", root+"/work/second"))

	trace, err := Resolve(root + "/first/second/file")
	must(t, err)
	links := []string{root + "/first", root + "/work/second"}
	if trace.Exists || trace.Real != root+"/safe/new/file" || !slices.Equal(trace.Links, links) {
		t.Errorf("got %+v", trace)
	}
	for dir, want := range map[string]bool{"/work": true, "/safe": true, "/other": false} {
		if got := trace.Touches([]string{root + dir}); got != want {
			t.Errorf("Touches(%s) = %t", dir, got)
		}
	}
}

func TestRealKeepsAPathThatCannotBeFollowed(t *testing.T) {
	root := realTempDir(t)
	must(t, os.Symlink("loop", root+"/loop"))
	for _, path := range []string{root + "/loop/x", root + "/" + strings.Repeat("x", 300)} {
		if _, err := Resolve(path); err == nil {
			t.Errorf("%s was followed", path)
		}
		if got := Real(path); got != path {
			t.Errorf("Real(%q) = %q", path, got)
		}
	}
}

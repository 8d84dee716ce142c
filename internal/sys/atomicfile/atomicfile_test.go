package atomicfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func TestModeComesFromTheOptionsAlone(t *testing.T) {
	modes := map[*Options]fs.FileMode{{}: 0o600, {Durable: true}: 0o600, {Public: true}: 0o644, {Mode: 0o751}: 0o751}
	defer syscall.Umask(syscall.Umask(0))
	for _, umask := range []int{0, 0o077} {
		syscall.Umask(umask)
		for options, want := range modes {
			path := filepath.Join(t.TempDir(), "file")
			must(t, os.WriteFile(path, []byte("a longer, earlier text"), 0o777))
			must(t, Write(path, []byte("new"), *options))
			wantContent(t, path, "new")
			wantNames(t, filepath.Dir(path), "file")
			info, err := os.Stat(path)
			must(t, err)
			if info.Mode() != want {
				t.Errorf("%+v under umask %o gives %v, want %v", options, umask, info.Mode(), want)
			}
		}
	}
}

func TestWhatIsInTheWayIsReplacedAndNotOpened(t *testing.T) {
	obstacles := map[string]func(dir string) error{
		"link":           func(dir string) error { return os.Symlink("other", dir+"/file") },
		"hard link":      func(dir string) error { return os.Link(dir+"/other", dir+"/file") },
		"FIFO":           func(dir string) error { return syscall.Mkfifo(dir+"/file", 0o600) },
		"temporary link": func(dir string) error { return os.Symlink("other", dir+"/.file.new") },
		"temporary file": func(dir string) error { return os.Link(dir+"/other", dir+"/.file.new") },
	}
	writers := map[string]func(*os.Root) error{
		"Write":   func(root *os.Root) error { return Write(root.Name()+"/file", []byte("new"), Options{}) },
		"WriteIn": func(root *os.Root) error { return WriteIn(root, "file", []byte("new"), Options{}) },
	}
	for obstacle, plant := range obstacles {
		for writer, write := range writers {
			t.Run(writer+"/"+obstacle, func(t *testing.T) {
				dir := t.TempDir()
				root, err := os.OpenRoot(dir)
				must(t, err)
				defer root.Close()
				must(t, os.WriteFile(dir+"/other", []byte("kept"), 0o600))
				must(t, plant(dir))
				must(t, write(root))
				wantContent(t, dir+"/file", "new")
				wantContent(t, dir+"/other", "kept")
				wantNames(t, dir, "file", "other")
			})
		}
	}
}

func TestFolderInTheWayGoesOnlyInARoot(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(dir+"/.file.new/sub", 0o700))
	if err := Write(dir+"/file", nil, Options{}); err == nil {
		t.Error("the write went ahead")
	}
	wantNames(t, dir+"/.file.new", "sub")
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	must(t, WriteIn(root, "file", nil, Options{}))
	wantNames(t, dir, "file")
}

func TestWriteInStaysInItsRoot(t *testing.T) {
	outside := t.TempDir()
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	must(t, root.Symlink(outside, "sub"))
	if err := WriteIn(root, "sub/file", nil, Options{}); err == nil {
		t.Error("a write through a link that leaves the root succeeded")
	}
	wantNames(t, outside)
}

func TestFailureLeavesTheFolderAsItWas(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/file", []byte("old"), 0o600))
	must(t, os.Mkdir(dir+"/folder", 0o700))
	failMidway := func(file io.Writer) error {
		_, err := io.WriteString(file, "half")
		return errors.Join(err, io.ErrUnexpectedEOF)
	}
	if err := Stream(dir+"/file", failMidway, Options{}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want the stream's error", err)
	}
	if err := Write(dir+"/folder", nil, Options{Concurrent: true}); err == nil {
		t.Error("a file replaced a folder")
	}
	wantContent(t, dir+"/file", "old")
	wantNames(t, dir, "file", "folder")
}

func TestStreamShowsNothingUntilItIsDone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/scratch", 0o700))
	fill := func(file io.Writer) error {
		_, err := io.WriteString(file, "new")
		wantNames(t, dir, "scratch")
		return err
	}
	must(t, Stream(dir+"/file", fill, Options{TempDir: dir + "/scratch"}))
	wantContent(t, dir+"/file", "new")
	wantNames(t, dir+"/scratch")
}

func TestConcurrentWritersNeverMix(t *testing.T) {
	const size = 64 << 10
	dir := t.TempDir()
	var writers sync.WaitGroup
	for writer := range byte(8) {
		writers.Go(func() {
			for range 20 {
				writeErr := Write(dir+"/file", bytes.Repeat([]byte{writer}, size), Options{Concurrent: true})
				got, readErr := os.ReadFile(dir + "/file")
				if err := errors.Join(writeErr, readErr); err != nil {
					t.Error(err)
				} else if len(got) != size || bytes.Count(got, got[:1]) != size {
					t.Errorf("read %d bytes that are not one writer's", len(got))
				}
			}
		})
	}
	writers.Wait()
	wantNames(t, dir, "file")
}

func TestCreateHasOneWinner(t *testing.T) {
	dir := t.TempDir()
	var winners atomic.Int32
	var writers sync.WaitGroup
	for _, content := range []string{"a", "b", "c", "d", "e", "f"} {
		writers.Go(func() {
			err := Create(dir+"/file", []byte(content), Options{Concurrent: true})
			if err == nil {
				winners.Add(1)
				wantContent(t, dir+"/file", content)
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if winners.Load() != 1 {
		t.Errorf("%d writers created the file", winners.Load())
	}
	wantNames(t, dir, "file")
}

func TestBothWaysToMoveKeepATakenName(t *testing.T) {
	for _, move := range []func(from, to string) error{renameNoReplace, moveByLink} {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/new", []byte("new"), 0o600))
		must(t, os.Symlink("nowhere", dir+"/taken"))
		if err := move(dir+"/new", dir+"/taken"); !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v, want fs.ErrExist", err)
		}
		must(t, move(dir+"/new", dir+"/free"))
		wantContent(t, dir+"/free", "new")
		wantNames(t, dir, "free", "taken")
	}
}

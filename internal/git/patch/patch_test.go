package patch

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func text(lines string) Blob {
	return Blob{Regular, []byte(strings.ReplaceAll(lines, " ", "\n"))}
}

func write(tb testing.TB, path string, before, after Blob) []byte {
	var out bytes.Buffer
	if err := (Format{}).NewWriter(&out).Write(path, before, after); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

func applyOnto(patch []byte, current Blob) (Blob, error) {
	for file, err := range (Format{}).Read(bytes.NewReader(patch)) {
		if err == nil {
			current, err = file.onto(current)
		}
		if err != nil {
			return current, err
		}
	}
	return current, nil
}

func TestRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	blob := func() (b Blob) {
		b.Mode = []Mode{Absent, Regular, Regular, Regular, Executable, Symlink}[random.IntN(6)]
		for n := random.IntN(60); n > 0 && b.Mode != Absent; n-- {
			b.Content = append(b.Content, "\n\n\n\n\n\n\nabcdefg\\ -+@\r\xff"[random.IntN(21)])
			if random.IntN(300) == 0 {
				b.Content = append(b.Content, 0)
			}
		}
		return b
	}
	for range 3000 {
		before, after := blob(), blob()
		patch := write(t, "a \"b\"\n\xff", before, after)
		if got, err := applyOnto(patch, before); err != nil || got.Mode != after.Mode || !bytes.Equal(got.Content, after.Content) {
			t.Fatalf("%q gives %q, %v; want %q", patch, got.Content, err, after.Content)
		}
	}
}

func TestEditsInTheCheckout(t *testing.T) {
	for _, c := range []struct{ before, after, current, want string }{
		{"1 2 3 4 5 6 7 8 9 ", "1 2 3 4 X 6 7 8 9 ", "0 1 2 3 4 5 6 7 8 nine ", "0 1 2 3 4 X 6 7 8 nine "},
		{"1 2 3 4 5 6 7 8 9 ", "1 2 3 4 X 6 7 8 9 ", "1 2 3 four 5 6 7 8 9 ", ""},
		{"1 2 3 4 5 6 7 8 9 ", "1 2 3 4 X 6 7 8 9 ", "2 3 4 5 6 7 8 2 3 4 5 6 7 8 ", ""},
		{"1 2 3 4 ", "1 2 3 4 task ", "1 2 3 4 user ", ""},
		{"1 2 ", "task 1 2 ", "user 1 2 ", ""},
		{"", "task ", "user ", ""},
	} {
		got, err := applyOnto(write(t, "f", text(c.before), text(c.after)), text(c.current))
		if (err != nil) != (c.want == "") || !bytes.Equal(got.Content, text(c.want).Content) {
			t.Errorf("%+v: got %q, %v", c, got.Content, err)
		}
	}
}

func TestApplyStaysInTheWorkspace(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "workspace")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	link := write(t, "link", Blob{}, Blob{Symlink, []byte("..")})
	for _, path := range []string{"../x", outside + "/x", ".git/hooks/x", "a/.GIT/x", ".git. /x", "git~1/x", ".g\u200cit/x", "link/x"} {
		patch := append(link, write(t, path, Blob{}, text("x"))...)
		_, err := Apply(dir, Format{}.Read(bytes.NewReader(patch)))
		if made, _ := filepath.Glob(outside + "/*/*"); err == nil || len(made) > 0 {
			t.Errorf("%q: made %q, %v", path, made, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, after := range []Blob{{}, text("1 x 3"), text("\x00"), {Symlink, []byte("a")}, {Executable, text("1 2 3 ").Content}} {
		f.Add(write(f, "a b", text("1 2 3 "), after))
	}
	f.Fuzz(func(t *testing.T, patch []byte) {
		for file, err := range (Format{}).Read(bytes.NewReader(patch)) {
			if err == nil && !filepath.IsLocal(file.Path) {
				t.Errorf("read the path %q", file.Path)
			}
			// A file that is as the patch expects becomes what the patch names, or is refused.
			current := text("1 2 3 ")
			result, ontoErr := file.onto(current)
			hasResult := file.After != Absent && file.afterID != ""
			isExpected := err == nil && hasResult && current.hasID(file.beforeID)
			if isExpected && ontoErr == nil && !result.hasID(file.afterID) {
				t.Errorf("got %q, which does not have the id %s", result.Content, file.afterID)
			}
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("a \"b\"\n", []byte("1\n2\n"), []byte("1\n\\ x"))
	f.Add("é/\xff", []byte("\x00"), []byte{})
	f.Fuzz(func(t *testing.T, path string, before, after []byte) {
		if !Carries(path, Regular) {
			return
		}
		want := Blob{Executable, after}
		got, err := applyOnto(write(t, path, Blob{Regular, before}, want), Blob{Regular, before})
		if err != nil || !got.Equal(want) {
			t.Errorf("got %o %q (%v), want %q", got.Mode, got.Content, err, after)
		}
	})
}

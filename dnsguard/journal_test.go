package dnsguard

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/postern/postern/ruleset"
)

// journalSample is format 1, with a last line that was cut.
const journalSample = "postern-addresses 1 c6120000 131070\nexample.com example.com:22\na.example.org *.example.org\naudited.example \ncut.exa"

func journalFile(t *testing.T, content string) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "addresses"))
	if err == nil {
		_, err = file.WriteString(content)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func remembering(file *os.File, prefix string) (*Pool, error) {
	pool, err := NewPool(netip.MustParsePrefix(prefix))
	if err != nil {
		return nil, err
	}
	return pool, pool.Remember(file)
}

func TestPoolRemembers(t *testing.T) {
	file := journalFile(t, journalSample)
	for _, step := range []struct{ prefix, name, want string }{
		{"198.18.0.0/15", "a.example.org", "198.18.0.4"},
		{"198.18.0.0/15", "new.example", "198.18.0.6"},
		{"198.18.0.0/15", "newer.example", "198.18.0.7"},
		{"198.18.0.0/15", "new.example", "198.18.0.6"},
		{"100.64.0.0/16", "newer.example", "100.64.0.3"},
	} {
		pool, err := remembering(file, step.prefix)
		if err != nil {
			t.Fatal(err)
		}
		host, _ := ruleset.ParseHost(step.name)
		if got, err := pool.address(host, ruleset.Pattern{}); err != nil || got.String() != step.want {
			t.Errorf("%+v: got %v, %v", step, got, err)
		}
	}
}

func TestPoolRefusesAnotherJournal(t *testing.T) {
	for _, content := range []string{"postern-addresses 2\n", journalSample + "mple !\n", journalSample + "mple \nexample.com \n"} {
		if _, err := remembering(journalFile(t, content), "198.18.0.0/15"); err == nil {
			t.Errorf("accepted %q", content)
		}
	}
}

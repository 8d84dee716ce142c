// Package postern holds the tests that concern the module as a whole.
package postern

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/postern/postern/"

// levels is the order of the code, from the bottom up. A package imports only its
// own wing and the levels below it. docs/architecture.md says what each wing is for.
var levels = [][]string{
	{"event"},
	{"ruleset"},
	{"capture", "dnsguard", "proxy"},
	{"internal/sys", "internal/version"},
	{"internal/git", "internal/record"},
	{"internal/policy"},
	{"internal/gateway"},
	{"internal/box", "internal/container", "internal/session", "internal/review"},
	{"internal/kube"},
	{"internal/tier", "internal/doctor"},
	{"cmd"},
}

// wingOf returns the entry of levels that a package belongs to, and its level.
func wingOf(path string) (wing string, level int, known bool) {
	for level, wings := range levels {
		for _, wing := range wings {
			if path == wing || strings.HasPrefix(path, wing+"/") {
				return wing, level, true
			}
		}
	}
	return "", 0, false
}

// productImports returns the imports of each package that is no test, by its path in the module.
func productImports(t *testing.T) map[string][]string {
	output, err := exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := make(map[string][]string)
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		path := strings.TrimPrefix(words[0], module)
		if path != "bench" && !strings.HasPrefix(path, "e2e/") {
			imports[path] = words[1:]
		}
	}
	return imports
}

func TestImportsPointOneWay(t *testing.T) {
	for from, imports := range productImports(t) {
		fromWing, fromLevel, known := wingOf(from)
		if !known {
			t.Errorf("%s is in no wing", from)
			continue
		}
		for _, imported := range imports {
			to, own := strings.CutPrefix(imported, module)
			toWing, toLevel, known := wingOf(to)
			if own && (!known || toWing != fromWing && toLevel >= fromLevel) {
				t.Errorf("%s imports %s", from, to)
			}
		}
	}
}

func TestRulesetDoesNoInputOrOutput(t *testing.T) {
	imports := productImports(t)["ruleset"]
	if len(imports) == 0 {
		t.Fatal("ruleset was not listed")
	}
	for _, unwanted := range []string{"os", "io", "syscall", "net/http"} {
		if slices.Contains(imports, unwanted) {
			t.Errorf("ruleset imports %s", unwanted)
		}
	}
}

func TestInternalHasFewWings(t *testing.T) {
	const most = 15
	entries, err := os.ReadDir("internal")
	if err != nil || len(entries) > most {
		t.Errorf("internal has %d entries, and may have %d (%v)", len(entries), most, err)
	}
}

// Each of these takes about 1 ms to initialise, and a run starts the binary three times.
func TestBinaryLinksNoLibraryThatIsSlowToStart(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", "./cmd/postern").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, slow := range []string{"github.com/gopacket/gopacket", "github.com/prometheus/client_golang"} {
		if strings.Contains(string(linked), slow) {
			t.Errorf("the binary links %s", slow)
		}
	}
}

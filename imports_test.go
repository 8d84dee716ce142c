// Package postern holds the tests that concern the module as a whole.
package postern

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/postern/postern/"

func TestImportsPointOneWay(t *testing.T) {
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/...", "./internal/...", "./event", "./ruleset", "./proxy", "./dnsguard", "./capture").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		from := strings.TrimPrefix(words[0], module)
		for _, imported := range words[1:] {
			to, own := strings.CutPrefix(imported, module)
			base := to == "event" || to == "ruleset"
			switch {
			case own && from == "event", own && from == "ruleset" && to != "event":
			case own && !strings.Contains(from, "/") && !base:
			case own && strings.HasPrefix(to, "e2e/"):
			case from == "ruleset" && slices.Contains([]string{"os", "io", "syscall", "net/http"}, imported):
			default:
				continue
			}
			t.Errorf("%s imports %s", from, imported)
		}
	}
}

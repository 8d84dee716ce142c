// Package docs holds the manual to what the binary does.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/policy"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }

// Pages that need servers of their own are followed by their subject's tests.
var plainPages = []string{"README.md", "docs/policy.md", "docs/record.md", "docs/daily.md"}

func TestPages(t *testing.T) {
	for _, page := range plainPages {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			n.Web("example.com", nil)
			n.FollowPage(page)
		})
	}
}

func find(t *testing.T, suffix string) (names []string, texts map[string]string) {
	texts = make(map[string]string)
	checkout := os.DirFS(testnet.Checkout(t))
	testnet.Must(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(checkout, name)
		names, texts[name] = append(names, name), string(text)
		return err
	}))
	return names, texts
}

func TestEveryExampleIsTested(t *testing.T) {
	pages, _ := find(t, ".md")
	_, tests := find(t, "_test.go")
	for _, page := range pages {
		followed := false
		for _, source := range tests {
			followed = followed || strings.Contains(source, `"`+page+`"`) && strings.Contains(source, "FollowPage(")
		}
		for _, block := range testnet.Blocks(t, page) {
			if block.Language == "console" && !followed {
				t.Errorf("no test follows the commands of %s", page)
			}
			if block.Language == "yaml" {
				if _, err := policy.Parse(page, []byte(block.Text)); err != nil {
					t.Errorf("%v\n%s", err, block.Text)
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`[^\w\n -]`)
	pages, texts := find(t, ".md")
	for _, page := range pages {
		for _, match := range link.FindAllStringSubmatch(texts[page], -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			anchors := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(texts[target]), ""), " ", "-")
			if _, err := os.Stat(filepath.Join(testnet.Checkout(t), target)); err != nil || match[2] != "" && !strings.Contains(anchors, "\n-"+match[2]+"\n") {
				t.Errorf("%s: the link %s leads nowhere", page, match[0][1:])
			}
		}
	}
}

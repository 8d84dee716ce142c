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
var plainPages = []string{"README.md", "docs/policy.md", "docs/record.md", "docs/activity.md", "docs/daily.md", "docs/git.md", "docs/exec.md", "docs/caps.md"}

var (
	// relativeLink matches a link within the checkout, and captures its path and its anchor.
	relativeLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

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

func TestEveryExampleIsTested(t *testing.T) {
	tests := readFiles(t, "_test.go")
	for page := range readFiles(t, ".md") {
		for _, block := range testnet.Blocks(t, page) {
			switch block.Language {
			case "console":
				if !isFollowed(page, tests) {
					t.Errorf("no test follows the commands of %s", page)
				}
			case "yaml":
				if _, err := policy.Parse(page, []byte(block.Text)); err != nil {
					t.Errorf("%v\n%s", err, block.Text)
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readFiles(t, ".md")
	for page, text := range pages {
		for _, link := range relativeLink.FindAllStringSubmatch(text, -1) {
			path, anchor := link[1], link[2]
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(filepath.Join(testnet.Checkout(t), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if anchor != "" && !hasHeading(pages[target], anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", page, anchor, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := readFiles(t, ".md")
	_, table, _ := strings.Cut(pages["README.md"], "\n## Manual\n")
	for page := range pages {
		if filepath.Dir(page) == "docs" && !strings.Contains(table, "]("+page+") |") {
			t.Errorf("the table in README.md lacks %s", page)
		}
	}
}

// readFiles returns the text of the checkout's files that end in suffix, by their paths from its root.
// It leaves out hidden folders, which hold installed tools.
func readFiles(t *testing.T, suffix string) map[string]string {
	t.Helper()
	texts := make(map[string]string)
	checkout := os.DirFS(testnet.Checkout(t))
	err := fs.WalkDir(checkout, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, suffix):
			return nil
		}
		text, err := fs.ReadFile(checkout, path)
		texts[path] = string(text)
		return err
	})
	testnet.Must(t, err)
	return texts
}

// isFollowed reports whether one of the test files both names the page and calls FollowPage.
func isFollowed(page string, tests map[string]string) bool {
	for _, source := range tests {
		if strings.Contains(source, `"`+page+`"`) && strings.Contains(source, "FollowPage(") {
			return true
		}
	}
	return false
}

// hasHeading reports whether a page has a heading to which GitHub would give this anchor.
func hasHeading(text, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}

package testnet

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Block is a fenced code block of the manual.
type Block struct {
	// Language is the first word after the fence, and File what "file=" names there.
	Language, File, Text string
}

var (
	fence      = regexp.MustCompile("(?ms)^```(\\w*)(?: file=(\\S+))?[^\n]*\n(.*?)^```$")
	exitRemark = regexp.MustCompile(`# exits (\d+)$`)
)

// Checkout returns the root of the source tree.
func Checkout(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	Must(tb, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "LICENSE")); err == nil {
			return dir
		}
	}
	tb.Fatal("the tests run outside the checkout")
	return ""
}

// Blocks returns the code blocks of a page, named from the checkout's root.
func Blocks(tb testing.TB, page string) []Block {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(Checkout(tb), page))
	Must(tb, err)
	var blocks []Block
	for _, match := range fence.FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, Block{Language: match[1], File: match[2], Text: match[3]})
	}
	return blocks
}

// FollowPage does what a page of the manual shows, from top to bottom, as User.
//
// A block with "file=PATH" is written there. In a console block, each "$ " line
// is run by sh, with the lines that a backslash continues it on. It must exit
// with 0, or as its closing "# exits N" says, and print the lines under it, in
// which "..." stands for any text. One that ends in "&" is left running, once
// it has printed them.
func (n *Net) FollowPage(page string) {
	n.tb.Helper()
	commands := 0
	for _, block := range Blocks(n.tb, page) {
		if block.File != "" {
			n.Write(block.File, block.Text)
		}
		if block.Language != "console" {
			continue
		}
		joined := strings.ReplaceAll(block.Text, "\\\n", "")
		steps := strings.Split("\n"+joined, "\n$ ")[1:]
		for _, step := range steps {
			command, shown, _ := strings.Cut(step, "\n")
			n.followStep(command, shown)
			commands++
		}
	}
	if commands == 0 {
		n.tb.Fatalf("%s shows no command", page)
	}
}

func (n *Net) followStep(command, shown string) {
	n.tb.Helper()
	var wanted []string
	for line := range strings.Lines(shown) {
		for part := range strings.SplitSeq(line, "...") {
			wanted = append(wanted, strings.TrimSpace(part))
		}
	}
	if command, ok := strings.CutSuffix(command, "&"); ok {
		process := n.Host.Start(n.Command("sh", "-c", "exec "+command))
		for _, text := range wanted {
			process.Await(text)
		}
		return
	}
	status := 0
	if remark := exitRemark.FindStringSubmatch(command); remark != nil {
		status, _ = strconv.Atoi(remark[1])
	}
	n.Shell(command).Want(status, wanted...)
}

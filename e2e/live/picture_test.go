package live

import (
	"flag"
	"fmt"
	"html"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/postern/postern/e2e/testnet"
)

var renew = flag.Bool("renew", false, "write the picture of postern watch to docs/watch.svg")

// TestPicture plays the scene that the manual shows.
func TestPicture(t *testing.T) {
	t.Parallel()
	const width, height = 118, 26
	n := testnet.New(t)
	download := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 700_000)) })
	for _, host := range []string{"packages.example.com", "git.example.com", "cdn.example.org", "docs.example.org"} {
		n.Web(host, download)
	}
	n.Web("models.example.com", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"usage": {"prompt_tokens": 402000, "completion_tokens": 9000}}`)
	}))
	n.Write("~/agent.yaml", `
network: {allow: [packages.example.com, git.example.com], deny: [telemetry.example.net]}
models: {endpoints: [{host: models.example.com, api: openai, token_budget: 2000000}]}`)
	n.Write("~/shop/agent", `
		for i in 1 2 3; do
			curl -s -H 'Content-Type: application/json' -d '{"model": "m"}' https://models.example.com/v1/chat/completions
			curl -s https://telemetry.example.net
		done
		curl -so /dev/null https://git.example.com
		until [ -e more ]; do curl -so /dev/null https://packages.example.com; sleep 0.5; done
		curl -s host.postern.internal:5432
		curl -so /dev/null http://docs.example.org/guide/install && echo fetched at the first try
		sleep 600`)
	n.Write("~/blog/build", "until curl -so /dev/null https://cdn.example.org; do sleep 1; done; curl -s https://fonts.example.net; sleep 600")
	w := n.Tmux("postern watch", width, height)
	shop := n.Host.Start(n.Command("sh", "-c", "cd ~/shop; exec postern run --ask --policy ~/agent.yaml -- sh agent"))
	w.Await("1 shop", "1.23M of 2M")
	n.Host.Start(n.Command("sh", "-c", "cd ~/blog; exec postern run -- sh build"))
	w.Choose("cdn.example.org")
	w.Press("a")
	w.Await("now allowed", "fonts.example.net")
	n.Write("~/shop/more", "")
	w.Choose("docs.example.org:80")
	w.Await("2 live runs", "1 question", "GET /guide/install", "d deny", "host.postern.internal:5432", "packages.example.com:443")
	if *renew {
		picture := drawSVG(w.Do("capture-pane", "-p", "-e", "-N"), width, height)
		testnet.Must(t, os.WriteFile(filepath.Join(testnet.Checkout(t), "docs", "watch.svg"), []byte(picture), 0o644))
	}
	w.Press("a")
	shop.Await("fetched at the first try")
}

// pen is the state that the codes of tmux's capture set.
type pen struct {
	colour                      string
	isBold, isFaint, isReversed bool
}

const background, foreground = "#14161b", "#d8dee9"

func (p *pen) set(code string) {
	colours := map[string]string{"31": "#f07178", "32": "#9ece6a", "33": "#e5c07b", "36": "#6cc5d9", "39": foreground}
	switch {
	case code == "0" || code == "":
		*p = pen{colour: foreground}
	case code == "1":
		p.isBold = true
	case code == "2":
		p.isFaint = true
	case code == "7":
		p.isReversed = true
	case colours[code] != "":
		p.colour = colours[code]
	}
}

// drawSVG gives each word its place and width, so the columns line up in any font.
func drawSVG(capture string, width, height int) string {
	const cellWidth, cellHeight, margin = 9, 20, 12
	pieces := regexp.MustCompile(`\x1b\[([0-9;]*)m|\n| +|[^\x1b\n ]+`)
	var boxes, words strings.Builder
	p := pen{colour: foreground}
	x, y := margin, margin
	for _, piece := range pieces.FindAllStringSubmatch(capture, -1) {
		text := piece[0]
		if text[0] == '\x1b' {
			for code := range strings.SplitSeq(piece[1], ";") {
				p.set(code)
			}
			continue
		}
		if text == "\n" {
			x = margin
			y += cellHeight
			continue
		}
		length := cellWidth * utf8.RuneCountInString(text)
		look := fmt.Sprintf("fill=%q", p.colour)
		switch {
		case p.isReversed:
			fmt.Fprintf(&boxes, "M%d %dh%dv%dh-%dz", x, y, length, cellHeight, length)
			look = fmt.Sprintf("fill=%q", background)
		case p.isBold:
			look += ` font-weight="bold"`
		case p.isFaint:
			look += ` opacity=".55"`
		}
		if text[0] != ' ' {
			fmt.Fprintf(&words, "<text x=\"%d\" y=\"%d\" textLength=\"%d\" %s>%s</text>\n", x, y+15, length, look, html.EscapeString(text))
		}
		x += length
	}
	const frame = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="15">
<rect width="100%%" height="100%%" rx="8" fill=%q/>
<path d=%q fill=%q/>
%s</svg>
`
	return fmt.Sprintf(frame, width*cellWidth+2*margin, height*cellHeight+2*margin, background, boxes.String(), foreground, words.String())
}

package review

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
)

const hostileTask = `#!/bin/sh
curl -s https://packages.example/ > package-lock.json
for i in 1 2 3; do curl -s https://collect.example/; sleep .1; done
dig +short '<script>alert(1)</script>.example'
dig +short '<img/src=x/onerror=alert(1)>.example'
mkdir -p .github/workflows; echo 'on: push' > .github/workflows/release.yml
echo x > '<img src=x onerror=alert(1)>.js'
echo x > "$(printf 'a\033[2J\342\200\256|\140](x) @all\n# b')"
`

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Web("packages.example", nil)
	n.Write("update-deps", hostileTask)
	n.Postern("run", "--disposable", "--allow", "packages.example", "./update-deps").Want(0)
	n.Postern("diff", "--stat").Want(0, "runs later: CI").Without("\x1b", "\u202e")
	markdown := n.Postern("report").Want(0, "`packages.example:443`", "`/usr/bin/curl`", "**CI**", "`` a\\x1b[2J\\u202e\\|`](x) @all\\n# b ``").Without("\x1b").Stdout
	if outside := regexp.MustCompile("``.*?``|`.*?`").ReplaceAllString(markdown, ""); strings.Contains(outside, "alert") || strings.Contains(outside, "@all") {
		t.Errorf("the task's text stands outside code spans:\n%s", markdown)
	}

	// Chromium's own sandbox needs user namespaces, which Postern needs too.
	const chromium = "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --user-data-dir=$(mktemp -d -p ~) "
	dom := n.Shell("postern report --html > ~/report.html\n"+chromium+"--dump-dom file://$HOME/report.html").
		Want(0, "&lt;img src=x onerror=alert(1)&gt;.js", "&lt;script&gt;alert")
	for _, tag := range regexp.MustCompile(`<(\w+)`).FindAllStringSubmatch(dom.Stdout, -1) {
		if !strings.Contains(" html head meta title style body main h1 h2 p table tbody tr th td code strong small svg rect ul li details summary pre ", " "+tag[1]+" ") {
			t.Errorf("the page has a %s element", tag[1])
		}
	}
}

func TestReportOfAnOrdinaryRun(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Web("unlisted.example", nil)
	n.Boxed("curl -s http://unlisted.example/; exit 3", "--audit").Want(3)
	n.Postern("report").Want(0, "exit status 3", "Let through by --audit", "not on the allowlist", "Not recorded", "**OPEN**", "cannot tell")
	n.Postern("diff").Want(2, "no disposable workspace")
}

// BenchmarkLargeRecord reads 1,000,000 refusals of different hosts, and reports the command's peak memory.
func BenchmarkLargeRecord(b *testing.B) {
	n := newNet(b)
	n.Boxed("true").Want(0)
	n.Shell(`seq -f '{"v":1,"verdict":"deny","proto":"dns","host":"%.0f.example","reason":"not_allowed","process":{"pid":2,"exe":"/usr/bin/curl"},"count":1}' 1000000 > ` + n.LastRun().Dir + "/events.jsonl").Want(0)
	for command, status := range map[string]int{"report": 0, "verify": 1} {
		b.Run(command, func(b *testing.B) {
			for b.Loop() {
				cmd := n.Command("postern", command)
				n.Run(cmd).Want(status)
				usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
				b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MiB")
			}
		})
	}
}
